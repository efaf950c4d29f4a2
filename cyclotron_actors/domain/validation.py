"""Turns a mistake in what a user typed into a message with the place and the fix."""

from __future__ import annotations

import difflib
import os
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from .errors import InvalidInput

R = TypeVar("R", bound=BaseModel)


def suggest(typed: str, known: Sequence[str]) -> str:
    """The fix for a name that is not among `known`."""
    if nearest := difflib.get_close_matches(typed[:200].casefold(), known, n=1):
        return f"did you mean {nearest[0]!r}?"
    return f"use one of: {', '.join(known[:20])}{', …' if len(known) > 20 else ''}"


def load_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{path}: this is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InvalidInput(f"{path}: {error}; correct the TOML there (text needs straight quotes)") from None


def validate(record: type[R], data: object, source: str) -> R:
    """Build `record` from `data`, or raise `InvalidInput` with a line for each of the first few mistakes."""
    try:
        return record.model_validate(data)
    except ValidationError as error:
        raise InvalidInput("\n".join(f"{source}: {line}" for line in explain(record, error))) from None


def explain(record: type[BaseModel], error: ValidationError) -> list[str]:
    """The place and the fix of each of the first few mistakes."""
    details = error.errors()[:100]
    # A list whose only entry is wrong is also reported as too short, which would mislead.
    causes = [d for d in details if not any(o["loc"][:-1][: len(d["loc"])] == d["loc"] != () for o in details)]
    return [_describe(record, detail) for detail in causes[:5]]


def _describe(record: type[BaseModel], detail: ErrorDetails) -> str:
    location = detail["loc"]
    place = "".join(f" #{part + 1}" if isinstance(part, int) else f", {part}" for part in location).lstrip(", ")
    if detail["type"] == "extra_forbidden":
        if any(word in str(location[-1]).casefold() for word in ("api_key", "apikey", "secret")):
            return f"{place}: keys never go in a config; put it in the environment or a .env file"
        return f"{place}: unknown key; {suggest(str(location[-1]), _keys_at(record, location[:-1]))}"
    if detail["type"] == "missing":
        return f"{place}: this key is required; add it"
    if detail["type"] == "string_pattern_mismatch":
        return f"{place}: use only letters, digits, '_', '-' and '.'"
    message = detail["msg"].removeprefix("Value error, ").replace("Tuple", "The list").replace("tuple", "list")
    message = message.replace(" after validation", "")
    return f"{place}: {message}" if place else message


def _keys_at(record: type[BaseModel], location: Sequence[int | str]) -> list[str]:
    for part in location:
        if isinstance(part, str) and part in record.model_fields:
            record = next(_records_in(record.model_fields[part].annotation), record)
    return list(record.model_fields)


def _records_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from _records_in(inner)
