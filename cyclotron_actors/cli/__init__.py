"""The cyclotron command. Each command imports what it needs when it runs, so `--help` answers at once."""

from __future__ import annotations

from typing import Any

import click

from ..domain.memory import collect_rarely
from .actors import actors
from .catalog import export, import_items
from .cluster import cluster
from .compare import compare
from .decide import decide
from .demo import demo
from .exits import exit_for
from .init import init
from .replay import replay
from .review import review
from .screen import screen
from .serve import serve
from .stores import restore, snapshot, status
from .trace import trace


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        from ..domain.errors import CyclotronError

        collect_rarely()
        try:
            return super().invoke(ctx)
        except CyclotronError as error:
            exit_for(error)


_ON_DATA = (demo, init, replay, decide, review, screen, compare)
_ON_STORES = (status, trace, snapshot, restore, export)
_HOSTING = (cluster, actors, serve, import_items)


@click.group(
    cls=_Commands,
    commands=[*_ON_DATA, *_ON_STORES, *_HOSTING],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="cyclotron-actors")
def main() -> None:
    """Classifiers that learn a reviewer's judgement from labels and explanations.

    Exit status: 0 done; 2 bad usage or input; 3 paused at a ceiling; 4 finished or stopped with failed items;
    1 a store or actor failed.
    """
