"""What the inspector shows of single events: the exact exchange behind a decision, and why it came out as it did."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from ..actors.plan import for_item
from ..domain.definition import CyclotronDefinition
from ..domain.errors import InvalidInput
from ..domain.events import Decided, Event, parse_events
from ..domain.ideas import Idea
from ..domain.items import Item, Values, text_of
from ..domain.learning_events import IdeaProposed
from ..domain.questions import Answer, Question
from ..domain.record import Record
from ..domain.versions import Version
from ..learning.head import Head
from ..store.database import to_json
from ..store.store import EVENT_JSON, Store, StoredDecision
from .trace_outline import Editions
from .trace_weights import Texts, Weights, weights_of

MAX_DETAILS = 1000


class Why(Record):
    """One classifier's part in a decision."""

    asked: tuple[tuple[str, Answer], ...]
    """The main question, then the supporting ones: each one's key in `questions`, and its answer."""
    rubric_idea: str | None
    """The idea that wrote the version's rubric, unless it came from the definition."""
    weights: tuple[tuple[str, float], ...] | None
    """What weighed most, in log-odds for the label against its closest rival. None without a head."""
    later_refit: int | None
    """A version keeps only its last head. If `weights` come from one fitted after the decision, its refit's `seq`."""


class Exchange(Record):
    """What the decision model was shown and what it answered."""

    values: Values
    fields: tuple[str, ...]
    """Which of the values it saw."""
    model: str
    classifiers: dict[str, Why]


class Citation(Record):
    """A training item that an idea was written from, with its label and explanation as they were then."""

    item_id: str
    position: int
    values: Values
    label: str | None
    explanation: str | None


class Detail(Record):
    event: Event
    exchange: Exchange | None = None
    """For a decision."""
    citations: tuple[Citation, ...] = ()
    """For a proposed idea."""


class Details(Record):
    events: dict[int, Detail]
    """By `seq`."""
    questions: dict[str, Question]


async def read_details(store: Store, seqs: Sequence[int]) -> Details:
    return await DetailReader(store).read(seqs)


class _Served(NamedTuple):
    version: Version
    questions: tuple[Question, ...]
    head: Head | None
    refit: int
    """The `seq` of the version's last refit, or 0."""


class DetailReader:
    """Keeps the versions and heads that it has loaded, for an export's many reads."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._versions: dict[str, _Served] = {}
        self._questions: dict[str, Question] = {}

    async def read(self, seqs: Sequence[int]) -> Details:
        if len(seqs) > MAX_DETAILS:
            raise InvalidInput(f"ask for at most {MAX_DETAILS:,} events at a time")
        store, self._questions = self._store, {}
        sql = f"SELECT {EVENT_JSON} AS body FROM events WHERE seq IN (SELECT value FROM json_each(?)) ORDER BY seq"
        events = parse_events(await store.database.json_text(sql, to_json(list(seqs))))
        exchanges = await self._exchanges([event for event in events if isinstance(event, Decided)])
        details = {
            event.seq: Detail(
                event=event,
                exchange=exchanges.get(event.seq),
                citations=await self._citations(event) if isinstance(event, IdeaProposed) else (),
            )
            for event in events
        }
        return Details(events=details, questions=self._questions)

    async def _exchanges(self, events: Sequence[Decided]) -> dict[int, Exchange]:
        store, editions = self._store, await Editions.read(self._store)
        decisions = await store.decisions_at([event.position - 1 for event in events], with_event=False)
        items = [decision.item for decision in decisions]
        contents, embeddings = await store.contents(items), await store.embeddings(items)
        sql = """SELECT json_array(position, json_array(model, json(body))) AS body FROM answers
                 WHERE item IN (SELECT value FROM json_each(?)) AND position >= 0"""
        replies = dict(await store.database.json(sql, to_json(items)))
        exchanges = {}

        def likeness(pair: tuple[Decided, StoredDecision]) -> tuple[int, dict[str, int], bool]:
            event, decision = pair
            versions = {name: result.version for name, result in event.decision.results.items()}
            return editions.index(event.seq), versions, decision.item in embeddings

        for (edition, versions, embedded), group in groupby(zip(events, decisions, strict=True), likeness):
            definition, (alike, stored) = editions.definitions[edition], zip(*group, strict=True)
            values = [contents[decision.item] for decision in stored]
            states = [definition.state_of(Item.model_construct(id="", values=own)) for own in values]
            vectors = None
            # The store keeps the embeddings of its newest encoder only.
            if embedded and definition.learning.embeddings == editions.definitions[-1].learning.embeddings:
                vectors = np.array([np.frombuffer(embeddings[decision.item], np.float16) for decision in stored])
            texts = Texts([*map(text_of, states)], vectors)
            served = {name: await self._version(definition, name, number) for name, number in versions.items()}
            # A decision's answers are stored in the order of its `Plan`: each distinct question once.
            distinct = dict.fromkeys(question.key for each in served.values() for question in each.questions)
            models, answers = zip(*(replies[decision.position] for decision in stored), strict=True)
            by_key = [dict(zip(distinct, own.values(), strict=True)) for own in answers]
            whys = {name: self._whys(name, each, alike, stored, by_key, texts) for name, each in served.items()}
            for row, event in enumerate(alike):
                parts = {name: column[row] for name, column in whys.items()}
                exchanges[event.seq] = Exchange(
                    values=values[row], fields=tuple(states[row]), model=models[row], classifiers=parts
                )
        return exchanges

    def _whys(
        self,
        name: str,
        served: _Served,
        events: Sequence[Decided],
        decisions: Sequence[StoredDecision],
        by_key: Sequence[dict[str, Answer]],
        texts: Texts,
    ) -> list[Why]:
        version, questions, head, refit = served
        answers = [[own[question.key] for question in questions] for own in by_key]
        weights: Sequence[Weights | None] = [None] * len(events)
        if head and (texts.embeddings is not None or not head.uses_embeddings):
            labels = [questions[0].labels.index(event.decision.results[name].label) for event in events]
            supporting = [question.name for question in version.context.supporting_questions]
            weights = weights_of(head, answers, texts, labels, supporting)
        whys = []
        for event, decision, own, weighed in zip(events, decisions, answers, weights, strict=True):
            sent = [for_item(question, decision.text_key, decision.arrived_at) for question in questions]
            self._questions |= {question.key: question for question in sent}
            asked = [(question.key, answer) for question, answer in zip(sent, own, strict=True)]
            weighed = weighed if name in event.raw else None
            later = refit if weighed is not None and refit > event.seq else None
            whys.append(Why(asked=asked, rubric_idea=version.ideas.get("rubric"), weights=weighed, later_refit=later))
        return whys

    async def _version(self, definition: CyclotronDefinition, name: str, number: int) -> _Served:
        if name not in self._versions or self._versions[name].version.number != number:
            version = await self._store.version(name, number)
            assert version
            head = Head.from_bytes(await self._store.head(name, version.head)) if version.head else None
            sql = """SELECT coalesce(max(seq), 0) FROM events INDEXED BY rare_events
                     WHERE type NOT IN ('decision', 'review') AND type = 'refit' AND classifier = ?
                     AND json_extract(body, '$.version') = ?"""
            [(refit,)] = await self._store.database.rows(sql, name, number)
            self._versions[name] = _Served(version, definition.classifier(name).questions(version.context), head, refit)
        return self._versions[name]

    async def _citations(self, event: IdeaProposed) -> list[Citation]:
        store = self._store
        cites = Idea.model_validate_json(await store.blob(event.blob)).cites
        # Of an item's labels, the newest counts whose review is in the log before the idea.
        sql = """
            SELECT json_object('item_id', d.item_id, 'position', d.position + 1, 'values', json(i.content),
                               'label', l.label, 'explanation', l.explanation) AS body
            FROM json_each(?1) c CROSS JOIN decisions d ON d.item_id = c.value CROSS JOIN items i ON i.id = d.item
            CROSS JOIN labels l INDEXED BY labels_by_position ON l.position = d.position AND l.classifier = ?2
            WHERE EXISTS (SELECT 1 FROM events e WHERE e.seq BETWEEN d.event AND ?3 AND e.type = 'review'
                          AND json_extract(e.body, '$.review.review_id') = l.review_id)
            ORDER BY l.seq"""
        rows: list[Any] = await store.database.json(sql, to_json(cites), event.classifier, event.seq)
        return [Citation.model_validate(row) for row in {row["item_id"]: row for row in rows}.values()]
