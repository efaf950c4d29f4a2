"""Prints docs/cli.md from the commands' own help: python scripts/cli_reference.py > docs/cli.md"""

import click

from cyclotron_actors.cli import main


def sections(command, name, parent=None):
    context = click.Context(command, parent, name, terminal_width=110, help_option_names=[])
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    for child in sorted(getattr(command, "commands", ())):
        yield from sections(command.commands[child], child, context)


def reference():
    intro = (
        "# Commands\n\nProgress and errors go to standard error. `--json` prints one object, also with status 3 or 4.\n"
    )
    return "\n".join([intro, *sections(main, "cyclotron")])


if __name__ == "__main__":
    print(reference(), end="")
