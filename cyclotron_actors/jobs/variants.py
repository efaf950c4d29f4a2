"""The runs of a replay: every config, with every combination of the varied settings, on every seed."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from ..actors.replaying import ReviewMode
from ..domain.definition import CyclotronDefinition
from ..domain.errors import InvalidInput
from ..domain.record import hash_json
from .rows import Data, Rows
from .run import Run

MAX_RUNS = 10_000

Definitions = CyclotronDefinition | Sequence[CyclotronDefinition] | Mapping[str, CyclotronDefinition]
"""Several go by their ids, or by their keys in a mapping."""
Vary = Mapping[str, Sequence[Any]]
"""The values to try for each dotted key, as in `{"learning.text_features": [True, False]}`."""


class Variant(NamedTuple):
    name: str
    definition: CyclotronDefinition
    alone: bool


def variants_of(definitions: Definitions, vary: Vary | None, seeds: int = 1) -> list[Variant]:
    configs, vary = _named(definitions), vary or {}
    if any(isinstance(values, str) or not isinstance(values, Sequence) or not values for values in vary.values()):
        raise InvalidInput("vary takes a list of values for each key")
    if not 1 <= (count := len(configs) * prod(map(len, vary.values())) * seeds) <= MAX_RUNS:
        raise InvalidInput(f"that makes {count:,} runs; a replay has from 1 to {MAX_RUNS:,}")
    variants: dict[str, Variant] = {}
    for (config, definition), values in product(configs, product(*vary.values())):
        settings = dict(zip(vary, values, strict=True))
        parts = [config] * (len(configs) > 1) + [f"{key}={_spelled(value)}" for key, value in settings.items()]
        # Some file systems ignore letter case.
        if (name := ",".join(parts) or config).casefold() in variants:
            raise InvalidInput(f"two variants are named {name!r}; give each config its own id, and each value once")
        variants[name.casefold()] = Variant(name, definition.with_settings(settings) if vary else definition, not parts)
    return list(variants.values())


def plan_runs(
    definitions: Definitions,
    data: Data,
    out: Path,
    limit: int | None,
    seeds: int | None,
    shuffle: bool,
    review: ReviewMode,
    vary: Vary | None,
) -> dict[str, list[Run]]:
    """Each variant's runs, with all the data checked. A lone run's store is `out` itself; others get a folder in it."""
    variants = variants_of(definitions, vary, 1 if seeds is None else seeds)
    data = data if isinstance(data, str | os.PathLike) or len(variants) == 1 else list(data)
    checked: dict[tuple[str, int | None], Rows] = {}

    def rows_for(definition: CyclotronDefinition) -> Rows:
        shape = hash_json(definition.shape)
        if (shape, None) not in checked:
            checked[shape, None] = Rows(data, definition, None if shuffle else limit, keep=shuffle)
        if (key := (shape, definition.seed if shuffle else None)) not in checked:
            checked[key] = checked[shape, None].shuffled(definition.seed, limit)
        return checked[key]

    def run_of(variant: Variant, offset: int) -> Run:
        definition = variant.definition.model_copy(update={"seed": variant.definition.seed + offset})
        name = ",".join([variant.name] * (not variant.alone) + [f"seed-{definition.seed}"] * bool(seeds))
        return Run(name or variant.name, out / _folder(name), definition, rows_for(definition), review)

    return {variant.name: [run_of(variant, offset) for offset in range(seeds or 1)] for variant in variants}


def _named(definitions: Definitions) -> list[tuple[str, CyclotronDefinition]]:
    if isinstance(definitions, Mapping):
        named = list(definitions.items())
    else:
        named = [
            (getattr(d, "id", ""), d) for d in (definitions if isinstance(definitions, Sequence) else [definitions])
        ]
    if not named or not all(isinstance(definition, CyclotronDefinition) for _, definition in named):
        raise InvalidInput("give one CyclotronDefinition or several; CyclotronDefinition.load reads a config")
    return named


def _spelled(value: object) -> str:
    return value if isinstance(value, str) else orjson.dumps(value, default=str).decode()


def _folder(name: str) -> str:
    """A value may be any text, such as a whole rubric."""
    safe = re.sub(r"^\.|[^\w.,=+-]", "_", name, flags=re.ASCII)[:120]
    return name if safe == name else f"{safe}-{hash_json(name)[:8]}"
