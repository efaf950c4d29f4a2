"""Writing for people. Whatever came from a user or a provider is shown as text, and never acts on the terminal."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\n\t"}


def plain(text: object) -> str:
    return str(text).translate(_CONTROLS)


def console(stderr: bool = False) -> Console:
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def percent(share: float | None) -> str:
    return "undefined" if share is None else f"{share:.1%}"


def number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> Table:
    """The first `left` columns hold words, and the others figures."""
    from rich import box
    from rich.table import Table

    result = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        result.add_column(plain(header), justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        result.add_row(*map(plain, row))
    return result


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """A bar per name on standard error, updated with (name, done, total)."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

    output = console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    tasks: dict[str, TaskID] = {}
    with Progress(
        *columns,
        console=output,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not output.is_terminal,
    ) as bars:

        def update(name: str, done: int, total: int) -> None:
            if name not in tasks:
                tasks[name] = bars.add_task(plain(name), total=total)
            bars.update(tasks[name], completed=done)

        yield update
