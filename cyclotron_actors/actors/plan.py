"""The questions that a set of contexts asks about an item, and the keys of their answers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..domain.definition import CyclotronDefinition
from ..domain.questions import Context, Question
from ..domain.record import hash_json
from ..providers.base import Provider

Asked = tuple[str, Context]
"""A classifier's id, and a context for it."""


class Plan:
    """Equal questions are asked once, whichever classifiers or ideas want them.

    Where a provider's questions affect each other, every key also covers all the other questions.
    """

    def __init__(self, definition: CyclotronDefinition, provider: Provider, asked: Sequence[Asked]) -> None:
        groups = [definition.classifier(classifier).questions(context) for classifier, context in asked]
        self._identity = provider.identity
        self._joint = not provider.capabilities.independent_questions
        self._distinct = {question.key: question for group in groups for question in group}
        keys = self._keys(self._distinct)
        self.questions = dict(zip(keys, self._distinct.values(), strict=True))
        """By cache key."""
        in_store = {
            key: hash_json([cached, definition.fields])[:12] for key, cached in zip(self._distinct, keys, strict=True)
        }
        self.stored = list(in_store.values())
        """The keys in the store, in the order of `questions`. They cover the fields, as the item's row does not."""
        self.groups = [[in_store[question.key] for question in group] for group in groups]
        """For each context asked, the stored keys of its main and supporting answers."""
        self._examples = {key for question in self._distinct.values() for key in question.example_keys}
        self._timed = any(question.current_datetime is not None for question in self._distinct.values())
        self.prefix = hash_json(self._identity)[:6]
        """Before a state's key, it keeps different models from waiting for each other's claims."""

    def questions_for(self, text_key: str, arrived_at: str) -> tuple[list[str], dict[str, Question]]:
        """The cache keys in the order of `stored`, and the questions. An item is never its own example."""
        if not self._timed and text_key not in self._examples:
            return list(self.questions), self.questions
        own = [for_item(question, text_key, arrived_at) for question in self._distinct.values()]
        keys = self._keys({str(index): question for index, question in enumerate(own)})
        return keys, dict(zip(keys, own, strict=True))

    def _keys(self, questions: Mapping[str, Question]) -> list[str]:
        others = [question.key for question in questions.values()] if self._joint else None
        return [hash_json([self._identity, question.key, others])[:14] for question in questions.values()]


def for_item(question: Question, text_key: str, arrived_at: str) -> Question:
    if question.current_datetime is not None:
        question = question.but(current_datetime=arrived_at)
    return question.without_example(text_key)
