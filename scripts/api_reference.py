"""Prints docs/api.md from the public names' own docstrings: python scripts/api_reference.py > docs/api.md"""

import re
from pathlib import Path

import griffe

import cyclotron_actors

INTRO = """# Python API

Everything here is imported from `cyclotron_actors`. [Embedding](embedding.md) is the guide. Records are frozen pydantic
models, and `**options` takes the keys of the type that it names.
"""
SECTIONS = {
    "Handles": "client.cyclotron client.workspace client.cluster",
    "Jobs and data files": "jobs datafiles",
    "Your own models and optimizers": "providers optimizer client.lease",
    "Errors": "domain.errors",
    "Records": "",
}
OPTIONS = ("client.workspace.WorkspaceOptions", "client.workspace.CyclotronOptions", "client.cluster.LimitOptions")
PLUMBING = {"connection", "model_config", "commons", "terms"}


def words(documented):
    return " ".join(documented.docstring.value.split()) if documented.docstring else ""


def signature(function):
    call = re.sub(r"\b(self|cls)(, )?", "", function.signature(), count=1)
    entered = any("asynccontextmanager" in str(decorator.value) for decorator in function.decorators)
    return ("async with " if entered else "async " * ("async" in function.labels)) + call


def line(member):
    if member.is_function:
        shown = signature(member)
    else:
        default = re.search(r"^Field\(default=([^,)]+)|^(?!Field\()(.+)", str(member.value or ""))
        shown = f"{member.name}: {member.annotation}" + (f" = {default[1] or default[2]}" if default else "")
    return f"- `{shown}`" + (f"\\\n  {words(member)}" if member.docstring else "")


def entry(public):
    if public.is_function:
        return f"### {public.name}\n\n`{signature(public)}`\n\n{words(public)}\n"
    classes = [public, *public.mro()] if public.is_class else []
    members = {name: public[name] for each in classes for name in each.members if not each[name].is_alias}.values()
    members = [member.final_target if member.is_alias else member for member in members]
    shown = [m for m in members if m.name[0] != "_" and m.name not in PLUMBING and (m.is_function or m.annotation)]
    bases = [f"`{base}`" for base in public.bases] if public.is_class and ".errors." in public.path else []
    parts = [words(public), bases and f"A kind of {' and '.join(bases)}.", "\n".join(map(line, shown))]
    if public.is_attribute:
        parts = ["One of " + ", ".join(f"`{name}`" for name in re.findall(r"\w+", str(public.value.slice.elements[0])))]
    return "\n\n".join([f"### {public.name}", *filter(None, parts)]) + "\n"


def reference():
    package = griffe.load("cyclotron_actors", search_paths=[Path(__file__).parent.parent])
    left = [package[name].final_target for name in cyclotron_actors.__all__] + [package[path] for path in OPTIONS]
    pages = [INTRO]
    for title, modules in SECTIONS.items():
        prefixes = tuple(f"cyclotron_actors.{module}" for module in modules.split(" "))
        own = [public for prefix in prefixes for public in left if public.path.startswith(prefix)]
        left = [public for public in left if public not in own]
        pages += [f"## {title}\n", *map(entry, own)]
    return "\n".join(pages).replace("str | os.PathLike[str]", "PathLike")


if __name__ == "__main__":
    print(reference(), end="")
