"""Turns a mistake in what a user typed into a message with the place and the fix."""

from __future__ import annotations

import difflib
import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from .errors import InvalidInput
from .limits import MAX_CONFIG_BYTES

R = TypeVar("R", bound=BaseModel)


def suggest(typed: str, known: Sequence[str]) -> str:
    """The fix for a name that is not among `known`."""
    spelled = {name.casefold(): name for name in known}
    if nearest := difflib.get_close_matches(typed[:200].casefold(), spelled, n=1):
        return f"did you mean {spelled[nearest[0]]!r}?"
    return f"use one of: {', '.join(known[:20])}{', …' if len(known) > 20 else ''}"


def load_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_CONFIG_BYTES + 1)
        if len(text) > MAX_CONFIG_BYTES:
            raise InvalidInput(f"{path}: this is over the limit of {MAX_CONFIG_BYTES:,} bytes; is it the data file?")
        return tomllib.loads(text)
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{path}: this is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise InvalidInput(f"{path}: lists or tables nest too deeply; flatten them") from None
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput(f"{path}: {error}; {_toml_fix(text, str(error))}") from None


def _toml_fix(text: str, error: str) -> str:
    """Goes by the character at which parsing stopped. The line is never quoted, as it could hold a key."""
    place = re.search(r"line (\d+), column (\d+)", error)
    character = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1] if place else ""
    if character.isspace() and not character.isascii():
        return "that is a no-break or other special space; type a plain one"
    if character == "`":
        return "remove the Markdown fence around the config"
    if character == "{":
        return "this looks like JSON; a config is TOML, and comes before the data file in a command"
    return "correct the TOML there (text needs straight quotes)"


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
    if detail["type"] == "string_too_short":
        return f"{place}: this is empty; fill it in"
    if detail["type"] == "string_type":
        return f"{place}: this must be text; put it in double quotes"
    if detail["type"] == "tuple_type" and isinstance(detail["input"], dict):
        return f"{place}: this must be a list; head each entry with double brackets, as in [[{location[-1]}]]"
    if detail["type"] == "tuple_type":
        return f'{place}: this must be a list, as in ["a", "b"]'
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
