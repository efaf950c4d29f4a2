"""The free first step of a comparison: freeze both sides, and select the items that neither has learned from."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import ConfigDict, Field

from ..domain.definition import CyclotronDefinition
from ..domain.errors import InvalidInput
from ..domain.items import Item
from ..domain.record import Record, hash_bytes
from ..domain.versions import Version
from ..providers.base import Provider
from ..providers.factory import build_provider
from ..providers.user import BatchedDecisionModel, UserModel
from ..store.store import Store
from .estimate import Estimate, estimate_plans
from .survey import Answers, Lineup, bundles, work_of

DEFAULT_ITEMS = 200
MAX_ITEMS = 20_000
Models = Sequence[BatchedDecisionModel]


class Source(NamedTuple):
    """Where one side is read from."""

    name: str
    read: Callable[..., Awaitable[Any]]
    """As `Coordinator.read`."""
    first: bool = False
    """Take the run as it began, version 1 with no head, in place of what serves now."""

    @classmethod
    def folder(cls, directory: str | os.PathLike[str], name: str, first: bool = False) -> Self:
        async def read(query: Callable[..., Awaitable[Any]], *arguments: object) -> Any:
            async with Store.inspect(directory) as store:
                return await query(store, *arguments)

        return cls(name, read, first)


class Side(Record):
    """All that decides for one side, whatever becomes of its store."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    name: str
    definition: CyclotronDefinition
    provider: str
    model: str
    """The version of the provider's model that the heads were fitted on."""
    versions: dict[str, Version]
    heads: dict[str, bytes] = Field(repr=False)
    """They take megabytes, and `asyncio.run` builds the repr of its result."""

    def lineup(self, models: Models) -> Lineup:
        providers: list[Provider] = [*map(UserModel, models), build_provider(self.definition.model)]
        for provider in providers:
            if provider.identity == self.provider:
                return Lineup(self.definition, provider, {name: v.context for name, v in self.versions.items()})
        raise InvalidInput(f"{self.name} was decided by {self.provider}; call compare in Python with that in `models`")


class Case(Record):
    """A protected item that both sides have labelled alike."""

    item: Item
    labels: dict[str, str]
    weights: dict[str, float]
    """How many items of the stream it stands for, given its chances of being reviewed and of being selected."""
    answers: tuple[Answers | None, Answers | None]
    """What each side's store holds already."""


class Preflight(Record):
    """All the inputs of a comparison. Keep its JSON to resume."""

    sides: tuple[Side, Side]
    cases: tuple[Case, ...]
    classifiers: tuple[str, ...]
    eligible: int
    excluded: dict[str, int]
    """Protected items that could not be used, by the reason."""

    @cached_property
    def fingerprint(self) -> str:
        """What a person approves."""
        return hash_bytes(self.model_dump_json().encode())

    @property
    def counts(self) -> dict[str, dict[str, int]]:
        """The selected items, by classifier and label."""
        return {
            name: dict.fromkeys(self.sides[0].definition.classifier(name).labels, 0)
            | Counter(case.labels[name] for case in self.cases if name in case.labels)
            for name in self.classifiers
        }

    def lacking(self) -> Iterator[tuple[tuple[int, ...], list[int]]]:
        """Sides, and the cases for which exactly those have no answers yet."""
        for sides in ((0, 1), (0,), (1,)):
            wanted = [side in sides for side in (0, 1)]
            if rows := [row for row, case in enumerate(self.cases) if [not a for a in case.answers] == wanted]:
                yield sides, rows

    async def estimate(self, cache_directory: Path | None = None, models: Models = ()) -> Estimate:
        """The new requests that the comparison needs, if none fails."""
        work = []
        for sides, rows in self.lacking():
            work += work_of([self.sides[s].lineup(models) for s in sides], [self.cases[row].item for row in rows])
        return (await estimate_plans(work, cache_directory)).model_copy(update={"items": len(self.cases)})


class _Protected(NamedTuple):
    """An item's holdout labels in one store, each with its propensity."""

    item_id: str
    number: int
    arrived_at: str
    text_key: str
    learned: bool
    labels: dict[str, tuple[str, float | None]]


class _Match(NamedTuple):
    ours: _Protected
    theirs: _Protected
    labels: dict[str, str]
    chances: dict[str, float]


async def preflight(first: Source, second: Source, *, limit: int = DEFAULT_ITEMS, models: Models = ()) -> Preflight:
    """Reads both stores, changes neither, and calls no model. `models` are for runs that used model objects."""
    if not 1 <= limit <= MAX_ITEMS:
        raise InvalidInput(f"a comparison takes from 1 to {MAX_ITEMS:,} items, not {limit:,}")
    sources = (first, second)
    # The versions are frozen first, so that all they have learned from is among what is excluded next.
    sides: list[Side] = [await source.read(_freeze, source.name, source.first) for source in sources]
    names = _common_classifiers(*sides)
    ours, theirs = [await source.read(_protected) for source in sources]
    classes = {name: sides[0].definition.classifier(name).labels for name in names}
    matches, excluded = _match(ours, theirs, classes)
    if not matches:
        why = "".join(f"; {count:,} left out as {reason}" for reason, count in excluded.items())
        raise InvalidInput(
            f"{first.name} and {second.name} share no labelled holdout item{why}. "
            "Replay the same data with the same seed through both, or review more items"
        )
    names = [name for name in names if any(name in match.labels for match in matches)]
    chosen = _select(matches, names[0], limit)
    numbers = [[match.ours.number for match, _ in chosen], [match.theirs.number for match, _ in chosen]]
    contents = await first.read(Store.contents, numbers[0])
    known = []
    for source, side, items in zip(sources, sides, numbers, strict=True):
        [bundle], stored = bundles({0: side.lineup(models)}), await source.read(Store.answers, items, side.model)
        known.append([bundle.pick(0, stored.get(item, {})) for item in items])
    cases = [
        Case(
            item=Item(id=m.ours.item_id, values=contents[m.ours.number], arrived_at=m.ours.arrived_at),
            labels=m.labels,
            weights={name: weight / chance for name, chance in m.chances.items()},
            answers=answers,
        )
        for (m, weight), *answers in zip(chosen, *known, strict=True)
    ]
    names = [name for name in names if any(name in case.labels for case in cases)]
    return Preflight(sides=sides, cases=cases, classifiers=names, eligible=len(matches), excluded=excluded)


def _common_classifiers(first: Side, second: Side) -> list[str]:
    """The wording may differ, since that is worth comparing. The labels may not."""
    others = {c.id: set(c.labels) for c in second.definition.classifiers}
    if names := [c.id for c in first.definition.classifiers if others.get(c.id) == set(c.labels)]:
        return names
    raise InvalidInput(f"{first.name} and {second.name} have no classifier with the same id and labels to compare")


def _match(
    ours: dict[str, _Protected], theirs: dict[str, _Protected], classes: dict[str, tuple[str, ...]]
) -> tuple[list[_Match], dict[str, int]]:
    """Newest first."""
    matches, seen = [], set()
    excluded = Counter({"not protected and labelled in both": len(ours.keys() ^ theirs.keys())})
    for a, b in [(a, theirs[key]) for key, a in ours.items() if key in theirs]:
        both = {name: (a.labels[name], b.labels[name]) for name in classes if name in a.labels and name in b.labels}
        alike = {name: (x, y) for name, (x, y) in both.items() if x[0] == y[0] and x[0] in classes[name]}
        chances = {name: min(x[1], y[1]) for name, (x, y) in alike.items() if x[1] and y[1]}
        if a.learned or b.learned:
            excluded["learned from"] += 1
        elif not alike:
            excluded["labelled differently"] += 1
        elif not chances:
            excluded["chosen by a reviewer"] += 1
        elif a.text_key in seen:
            excluded["duplicates"] += 1
        else:
            seen.add(a.text_key)
            matches.append(_Match(a, b, {name: alike[name][0][0] for name in chances}, chances))
    return matches, dict(+excluded)


def _select(matches: list[_Match], classifier: str, limit: int) -> list[tuple[_Match, float]]:
    """The newest of each label in turn, so that a rare one is measured. The weights restore the natural mix."""
    strata: dict[str | None, list[_Match]] = {}
    for match in matches:
        strata.setdefault(match.labels.get(classifier), []).append(match)
    dealt = [(label, m) for turn in zip_longest(*strata.values()) for label, m in zip(strata, turn, strict=True) if m]
    taken = Counter(label for label, _ in dealt[:limit])
    return [(match, len(strata[label]) / taken[label]) for label, match in dealt[:limit]]


async def _freeze(store: Store, name: str, first: bool) -> Side:
    definition = await store.definition()
    # One statement, because a refit beside it could remove the head.
    sql = f"""SELECT v.body, h.data FROM versions v
              LEFT JOIN heads h ON h.classifier = v.classifier AND h.hash = json_extract(v.body, '$.head')
              WHERE v.classifier = ? ORDER BY v.number {"ASC" if first else "DESC"} LIMIT 1"""
    versions, heads = {}, {}
    for classifier in definition.classifiers:
        [(body, head)] = await store.database.rows(sql, classifier.id)
        version = Version.model_validate_json(body)
        versions[classifier.id] = Version(context=version.context) if first else version
        if head and not first:
            heads[classifier.id] = bytes(head)
    provider, model = await store.saved("provider"), (await store.checkpoint()).model
    return Side(name=name, definition=definition, provider=provider, model=model, versions=versions, heads=heads)


async def _protected(store: Store) -> dict[str, _Protected]:
    """By content, newest first. A label that was since undone has still been learned from."""
    sql = """WITH learned AS (SELECT d.item, d.text_key FROM labels l CROSS JOIN decisions d USING (position)
                              WHERE l.partition != 'holdout' AND l.label IS NOT NULL)
             SELECT json_array(i.key, l.classifier, l.label, l.propensity, d.item_id, d.item, d.arrived_at, d.text_key,
                    d.item IN (SELECT item FROM learned) OR d.text_key IN (SELECT text_key FROM learned)) AS body
             FROM labels l CROSS JOIN decisions d USING (position) CROSS JOIN items i ON i.id = d.item
             WHERE l.partition = 'holdout' AND l.label IS NOT NULL AND l.retired IS NULL ORDER BY position DESC"""
    found: dict[str, _Protected] = {}
    for key, classifier, label, propensity, *about in await store.database.json(sql):
        found.setdefault(key, _Protected._make([*about, {}])).labels.setdefault(classifier, (label, propensity))
    return found
