"""What every resolver is given."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

import strawberry
from strawberry.fastapi import BaseContext
from strawberry.types.nodes import SelectedField

from ..catalog.database import Command
from ..catalog.service import Service
from ..client.secrets import redacted
from ..domain.errors import InvalidInput
from ..domain.keys import known_secrets
from ..domain.validation import R, validate
from .uploads import Uploads


@dataclass
class Context(BaseContext):
    service: Service
    uploads: Uploads


Info = strawberry.Info[Context, None]


def within(name: str, value: int, most: int, least: int = 1) -> int:
    if not least <= value <= most:
        raise InvalidInput(f"{name} must be from {least} to {most:,}")
    return value


def command_of(info: Info) -> Command:
    """The mutation being resolved: its `requestId`, and all its other arguments as its content."""
    arguments = dict(cast(SelectedField, info.selected_fields[0]).arguments)
    return Command.of(arguments.pop("requestId"), info.field_name, arguments)


def checked(record: type[R], data: object, source: str) -> R:
    """Validates what is about to be stored, with any of the server's keys masked."""
    return validate(record, redacted(data, known_secrets(())), source)
