"""A seeded stand-in for a decision model. It proves mechanics, never quality.

It reads a question as a System One server would receive it, and favours a label by the words that the item shares
with what the question says for that label. So a better rubric, example or supporting question gives better answers.
"""

from __future__ import annotations

import asyncio
import math
import re
import struct
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from hashlib import shake_128
from statistics import NormalDist

import orjson

from ..domain.http_failures import http_failure
from ..domain.items import Values, text_of
from ..domain.model_settings import ModelSettings
from ..domain.questions import Answer, Question, Reply, Spend
from ..domain.record import draw
from .base import Capabilities, Provider
from .limits import check_labels, pack, require_one_request
from .replies import Prices, distribution
from .wire import EXAMPLES_HEADING, RENDERING, RUBRIC_HEADING, TIME_HEADING, rendered

VERSION = "simulated-1"
_SOURCE = "the simulated model"
_WORD_LOG_ODDS = 3.0
_EXAMPLE_WEIGHT = 0.5
_YES = ("yes", "true")
_FILLER = """a about all an and any anything are as at be been but by can contain could did do does false for from had
has have how i if in is it item its label me mean mention message my no not of on or our say should so something text
than that the their them then there these they this to true was we were what when whether which who will with word would
yes you your"""
_normal_quantile = NormalDist().inv_cdf


def _words(text: str) -> list[str]:
    """In lower case and, roughly, in the singular."""
    return [word.removesuffix("s") if len(word) > 3 else word for word in re.findall(r"[^\W_]+", text.casefold())]


_FILLER_WORDS = frozenset(_words(_FILLER))


def telling_words(value: object) -> set[str]:
    return set(_words(text_of(value) if isinstance(value, dict) else str(value))) - _FILLER_WORDS


def _label_named(sentence: str, labels: Sequence[str]) -> str | None:
    """The label named last, and the longer of two that end together, such as "not urgent" and "urgent"."""
    text = f" {' '.join(_words(sentence))} "
    names = {label: f" {' '.join(_words(label))} " for label in labels}
    found = [(text.rfind(name) + len(name), len(name), label) for label, name in names.items() if name in text]
    return max(found)[2] if found else None


class Reading:
    """What one choice question says for each label."""

    def __init__(self, question: bytes) -> None:
        self._digest = shake_128(question).digest(16)
        parts = orjson.loads(question)
        self.labels = labels = list(parts["criteria"])
        asked, _, examples = str(parts.get("instructions") or "").partition(EXAMPLES_HEADING)
        yes = {label for label in labels if label.casefold() in _YES}
        cues = {label: telling_words(label) for label in labels}
        argued = set()
        for label, said in parts["criteria"].items():
            criterion, _, rubric = str(said or "").partition(RUBRIC_HEADING)
            cues[label] |= telling_words(criterion)
            if label in yes:
                cues[label] |= telling_words(asked.partition(TIME_HEADING)[0])
            for sentence in re.split(r"[.;!?\n]", rubric):
                if words := telling_words(sentence):
                    argued.add(favoured := _label_named(sentence, labels) or label)
                    cues[favoured] |= words
        # A label whose case is made starts behind, so that an item with none of its words gets another.
        behind = argued if 0 < len(argued) < len(labels) else yes
        self._priors = [-_WORD_LOG_ODDS / 2 * (label in behind) for label in labels]
        self._weights: defaultdict[str, dict[int, float]] = defaultdict(dict)
        self._weigh_examples(examples)
        for index, label in enumerate(labels):
            for word in cues[label]:
                self._weights[word][index] = 1.0

    def _weigh_examples(self, lines: str) -> None:
        shown: defaultdict[int, list[set[str]]] = defaultdict(list)
        for line in lines.split("\n"):
            # Instructions may hold the heading by chance, with anything after it.
            with suppress(ValueError, LookupError, TypeError):
                example = orjson.loads(line)
                words = telling_words(example["item"])
                shown[self.labels.index(example["label"])].append(words)
        for index, items in shown.items():
            for word, count in Counter(word for item in items for word in item).items():
                self._weights[word][index] = _EXAMPLE_WEIGHT * count / len(items)

    def probabilities(self, state: bytes, words: set[str], seed: int, noise: float) -> list[float]:
        count = len(self.labels)
        evidence = [0.0] * count
        # Sorted, because the order of a set, and so the rounding of a sum over it, differs between processes.
        for word in sorted(self._weights.keys() & words):
            for index, weight in self._weights[word].items():
                evidence[index] += weight
        draws = struct.unpack(f">{count}I", shake_128(b"%d %b%b" % (seed, self._digest, state)).digest(4 * count))
        scores = [
            prior + _WORD_LOG_ODDS * math.log2(1 + found) + noise * _normal_quantile((drawn + 0.5) / 2**32)
            for prior, found, drawn in zip(self._priors, evidence, draws, strict=True)
        ]
        best = max(scores)
        odds = [math.exp(score - best) for score in scores]
        total = sum(odds)
        return [value / total for value in odds]


reading_of = lru_cache(maxsize=1024)(Reading)


def count_tokens(size: int) -> int:
    """What a request of `size` bytes is billed as, after Jev."""
    return 260 + size // 4


class SimulatedProvider(Provider):
    """The same item, question, seed and noise always give the same answer. Faults are drawn per attempt."""

    def __init__(self, settings: ModelSettings | None = None) -> None:
        self._settings = settings = settings or ModelSettings(provider="simulated")
        self._version = settings.name or VERSION
        self._prices = Prices(settings.input_price or 0.0, 0.0)
        self._attempts = 0
        self.identity = f"simulated/{RENDERING} {self._version} seed={settings.seed} noise={settings.noise}"
        self.capabilities = Capabilities(billable=False, concurrency=64)

    def split(self, state: Values, questions: Sequence[Question]) -> list[Sequence[Question]]:
        check_labels(questions, self.capabilities.max_labels, _SOURCE)
        groups = pack(questions, [0] * len(questions), 0, self._settings.max_questions or len(questions))
        require_one_request(groups, self.capabilities.independent_questions, _SOURCE)
        return groups

    def max_dollars(self, state: Values, questions: Sequence[Question]) -> float | None:
        return self._spend(orjson.dumps(state), questions).dollars

    def _spend(self, item: bytes, questions: Sequence[Question]) -> Spend:
        tokens = count_tokens(len(item) + sum([len(rendered(question)) for question in questions]))
        return Spend(tokens, 0, self._prices.dollars(tokens, 0))

    async def ask(self, state: Values, questions: Sequence[Question]) -> Reply:
        settings = self._settings
        self._attempts = attempt = self._attempts + 1
        if settings.latency_ms:
            await asyncio.sleep(settings.latency_ms / 1000)
        if settings.fault_rate and draw("fault", settings.seed, attempt) < settings.fault_rate:
            raise http_failure(_SOURCE, settings.fault_status, "a simulated fault")
        item, words = orjson.dumps(state), telling_words(state)
        answers: list[Answer] = []
        for question in questions:
            found = reading_of(rendered(question)).probabilities(item, words, settings.seed, settings.noise)
            # Normalised as a served answer is, so that the two agree to the last bit.
            answers.append(distribution(dict(zip(question.labels, found, strict=True)), question.labels))
        return Reply(answers, self._version, self._spend(item, questions))
