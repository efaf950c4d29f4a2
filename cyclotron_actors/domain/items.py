"""Items, and the labels that people have given them."""

from __future__ import annotations

import math
import numbers
import unicodedata
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from typing import Annotated, Any, Literal

import orjson
from pydantic import AwareDatetime, ConfigDict, Field, field_validator

from .limits import MAX_ID_LENGTH, MAX_ITEM_BYTES, MAX_NESTING, MAX_TEXT_LENGTH
from .record import Record, hash_bytes

Values = dict[str, Any]
Partition = Literal["training", "development", "holdout"]
Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]
Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH)]


class Item(Record):
    """One thing to decide."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: Id
    values: Values
    """JSON values by field name. A null or NaN field is left out, as if it were absent."""
    arrived_at: AwareDatetime | None = None
    """What a question that uses `current_datetime` is told. By default, the time of the first decision."""

    @field_validator("values")
    @classmethod
    def _as_json(cls, values: Values) -> Values:
        plain = {str(name): kept for name, value in values.items() if (kept := _plain(value, 1)) is not None}
        try:
            size = len(orjson.dumps(plain))
        except orjson.JSONEncodeError as error:
            raise ValueError(f"the values cannot be written as JSON: {error}") from None
        if size > MAX_ITEM_BYTES:
            raise ValueError(f"the values take {size:,} bytes and the limit is {MAX_ITEM_BYTES:,}; shorten them")
        return plain


class LabeledItem(Item):
    """An item with what a person said about it, by classifier id. A classifier left out is unlabelled."""

    labels: dict[str, str] = Field(default_factory=dict)
    explanations: dict[str, Text] = Field(default_factory=dict)
    propensity: Annotated[float, Field(gt=0, le=1)] | None = 1.0
    """The chance that it had of being reviewed. None if a reviewer chose it: then it only trains."""


def _plain(value: object, depth: int) -> Any:
    """Turn what a dataframe holds into built-in JSON types, so that equal content gets an equal key."""
    if type(value) is str or value is None or isinstance(value, bool):
        return value
    if depth > MAX_NESTING:
        raise ValueError(f"the values nest deeper than the limit of {MAX_NESTING} levels; flatten them")
    if isinstance(value, str):
        return str(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(name): _plain(inner, depth + 1) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner, depth + 1) for inner in value]
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return _plain(value.tolist(), depth + 1)
    raise ValueError(f"a value of type {type(value).__name__} is not JSON; convert it to text or a number")


def text_of(values: Mapping[str, Any]) -> str:
    """The values as one text, for encoders, n-grams and briefings."""
    return "\n".join([value if type(value) is str else orjson.dumps(value).decode() for value in values.values()])


def text_key(values: Mapping[str, Any]) -> str:
    """Equal for items that differ only in field order, letter case, spacing or Unicode form."""
    text = unicodedata.normalize("NFKC", text_of(dict(sorted(values.items())))).casefold()
    return hash_bytes(b" ".join(text.encode().split()))
