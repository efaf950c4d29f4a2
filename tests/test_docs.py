"""The manual's examples run, and its links lead somewhere."""

import ast
import asyncio
import inspect
import re
import tomllib
from pathlib import Path

import pytest

from cyclotron_actors import Cyclotron, CyclotronDefinition, Item, replay, sample
from cyclotron_actors.client import workspace
from cyclotron_actors.runtime import connect
from scripts.cli_reference import reference

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


# The cluster page's example needs a standing cluster; the driver scripts' tests make the same calls on one.
@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "python") and p.stem != "cluster"], ids=lambda p: p.stem
)
async def test_python_examples_run(page, tmp_path, monkeypatch):
    """On the inline runtime and the simulated model, beside the files and names that the pages assume."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(workspace, "connect", lambda *_: connect("inline"))
    Path("configs").mkdir()
    config = re.sub(r"\[model\]\n.*\n", "", sample.CONFIG.read_text()) + '\n[model]\nprovider = "simulated"\n'
    Path("configs/support.toml").write_text(config)
    for name in ("data.jsonl", "labelled.jsonl"):
        Path(name).write_text("".join(sample.DATA.read_text().splitlines(keepends=True)[:24]))
    definition = CyclotronDefinition.load("configs/support.toml").without_classifier("team")
    for run in ("runs/old", "runs/new"):
        await replay(definition, "data.jsonl", run)
    async with Cyclotron.open("var/given", definition) as cyclotron:
        names = {"cyclotron": cyclotron, "definition": definition, "item": Item(id="t", values={"text": "It is down"})}
        for block in blocks(page, "python"):
            code = compile(block, str(page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.isawaitable(result := await asyncio.to_thread(eval, code, names)):
                await result


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere_and_configs_load(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for config in map(tomllib.loads, blocks(page, "toml")):
        if "id" in config:
            CyclotronDefinition.model_validate(config)


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_command_reference_is_current():
    assert (ROOT / "docs" / "cli.md").read_text() == reference(), "run: python scripts/cli_reference.py > docs/cli.md"
