"""The keyless decision model: it compares an item's embedding with those of the question's own words."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from ..domain.errors import RequestRejected
from ..domain.items import Values, text_key, text_of
from ..domain.questions import Answer, Question, Reply, fold
from ..learning.blocks import Floats, softmax
from .base import BlockingProvider, Capabilities
from .encoder import DEFAULT_ENCODER, Encoder

MAX_CHARACTERS = 200_000
"""The longest item. Encoding one this long takes a few seconds."""
SCALE = 12.0
"""Log-odds per unit of cosine similarity."""
UNRELATED = 0.25
"""The similarity of a label that stands for "none of these"."""
POOLING = 10.0
"""How strongly a label's nearest anchors outweigh its others."""

_YES, _NO = {"yes", "y", "true", "1"}, {"no", "n", "false", "0"}
_REST = {"other", "others", "none", "neither", "unknown", "out of scope", "oos"}
_SENTENCE = re.compile(r"(?<=[.!?;])\s+")
_REFUSAL = re.compile(r"\b(exclude[ds]?|reject(ed|s)?|ignored?|(do|does)(n't| not) (count|qualify))\b")


class LocalProvider(BlockingProvider):
    """Judges what a text is about. It does not reason, so the head has to learn the finer distinctions."""

    capabilities = Capabilities(billable=False)

    def __init__(self, name: str | None = None) -> None:
        self.encoder = Encoder(name or DEFAULT_ENCODER)
        self.identity = f"local/1/{self.encoder.name}"

    def split(self, state: Values, questions: Sequence[Question]) -> list[Sequence[Question]]:
        _text(state)
        return [questions]

    def answer(self, state: Values, questions: Sequence[Question]) -> Reply:
        vector = self.encoder.embed([_text(state)])[0].astype(np.float64)
        key = text_key(state) if any(question.examples for question in questions) else ""
        answers: list[Answer] = []
        for question in questions:
            question = question.without_example(key)
            answers.append(_prepare(self.encoder, question).probabilities(vector))
        return Reply(answers, self.encoder.name)


def _text(state: Values) -> str:
    if len(text := text_of(state)) > MAX_CHARACTERS:
        raise RequestRejected(
            f"the item has {len(text):,} characters and the local model reads up to {MAX_CHARACTERS:,}; "
            "shorten it, or list fewer `fields` in the config"
        )
    return text


@dataclass(frozen=True)
class _Anchors:
    """Texts that each speak for one label."""

    vectors: Floats
    labels: NDArray[np.intp]

    def nearness(self, vector: Floats, default: Floats) -> Floats:
        """Each label's similarity to the item, leaning to its nearest anchors, or the default if it has none."""
        similarities = self.vectors @ vector
        attention = np.exp(POOLING * similarities)
        totals = np.bincount(self.labels, attention, len(default))
        sums = np.bincount(self.labels, attention * similarities, len(default))
        return np.divide(sums, totals, out=default.copy(), where=totals > 0)


@dataclass(frozen=True)
class _Prepared:
    statements: _Anchors
    examples: _Anchors | None
    unrelated: Floats

    def probabilities(self, vector: Floats) -> list[float]:
        scores = SCALE * self.statements.nearness(vector, self.unrelated)
        if self.examples:
            typical = np.minimum((self.examples.vectors @ vector).mean(), self.unrelated)
            scores = scores + SCALE * self.examples.nearness(vector, typical)
        probabilities: list[float] = softmax(scores[None])[0].tolist()
        return probabilities


@cached(LRUCache(1024), key=lambda encoder, question: (encoder.name, question.key))
def _prepare(encoder: Encoder, question: Question) -> _Prepared:
    def anchors(pairs: list[tuple[str, int]]) -> _Anchors:
        vectors = encoder.embed([text for text, _ in pairs]).astype(np.float64)
        return _Anchors(vectors, np.array([label for _, label in pairs], np.intp))

    names = [_plain(label) for label in question.labels]
    favoured = next((index for index, name in enumerate(names) if name in _YES), None)
    statements = [] if favoured is None else [(question.instructions, favoured)]
    for index, (label, name) in enumerate(zip(question.labels, names, strict=True)):
        criterion = question.criteria.get(label, "")
        if name not in _YES | _NO | _REST:
            statements.append((f"{name}: {criterion}" if criterion else name, index))
        elif criterion:
            statements.append((criterion, index))
    if favoured is None and question.rubric_label in question.labels:
        favoured = question.labels.index(question.rubric_label)
        statements.append((question.instructions, favoured))
    described = anchors(statements)
    for line in question.rubric.splitlines():
        case, _, verdict = line.rpartition(": ")
        if case and (name := _plain(verdict.rstrip(". "))) in names:
            statements.append((case, names.index(name)))
            continue
        for sentence in filter(None, map(str.strip, _SENTENCE.split(line))):
            statements.append((sentence, _subject(sentence, names, favoured, described, encoder)))
    examples = [(text_of(example.values), question.labels.index(example.label)) for example in question.examples]
    return _Prepared(anchors(statements), anchors(examples) if examples else None, np.full(len(names), UNRELATED))


def _subject(sentence: str, names: list[str], favoured: int | None, described: _Anchors, encoder: Encoder) -> int:
    """The label that a sentence of the rubric speaks for."""
    words = _plain(sentence)
    named = [index for index, name in enumerate(names) if re.search(_mention(name), words)]
    if len(named) == 1:
        return named[0]
    if favoured is not None and len(names) == 2:
        return 1 - favoured if _REFUSAL.search(words) else favoured
    return int(described.nearness(encoder.embed([sentence])[0].astype(np.float64), np.zeros(len(names))).argmax())


def _plain(words: str) -> str:
    return fold(words.replace("_", " "))


def _mention(name: str) -> str:
    """A pattern for a label's name. "No" is also an everyday word, so it has to open or close a clause."""
    if name in _NO:
        return rf"(?<!\w){name}(\s*[^\w\s]|$| (if|when|for|to|unless|otherwise)\b)"
    return rf"(?<!\w){re.escape(name)}(?!\w)"
