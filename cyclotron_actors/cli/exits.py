"""How a command ends."""

from __future__ import annotations

import sys
from typing import NoReturn

import click

from ..domain.errors import CacheMiss, CeilingReached, InvalidInput, ProviderError, StoreLocked
from .terminal import plain

BROKEN, BAD_INPUT, PAUSED, FAILED = 1, 2, 3, 4
RESUME = "All that was paid for is kept: run the same command again to resume."


def exit_for(error: Exception) -> NoReturn:
    if isinstance(error, CeilingReached | CacheMiss):
        leave(PAUSED, f"Paused: {error}. {RESUME}")
    if isinstance(error, ProviderError):
        leave(FAILED, f"Stopped: {error}. {RESUME}")
    leave(BAD_INPUT if isinstance(error, InvalidInput | StoreLocked) else BROKEN, f"Error: {error}")


def leave(status: int, message: str) -> NoReturn:
    click.echo(plain(message), err=True)
    sys.exit(status)
