"""The optimizer that needs no LLM. It mines explanations and errors, and replies as an LLM would."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..domain.ideas import Idea, Stage
from ..domain.items import text_of
from ..domain.labels import Row
from ..domain.questions import Mined
from ..learning.words import WordTable, representatives, words_of
from .briefing import Brief, can_be_example, is_wrong, ref
from .proposals import MAX_EXAMPLES_CHARACTERS, MAX_GROWTH, read_ideas

Proposal = dict[str, Any]

_LINES = 24
"""The most explanations that one idea quotes."""
_REASON_CHARACTERS = 240
_WORDS = 8
_SWAPS = 4
_HELD_BACK = 100
"""Words are not counted in the newest labels, up to half of all, so that those can screen them fairly."""


def builtin_ideas(stage: Stage, brief: Brief, embeddings: NDArray[Any] | None) -> tuple[list[Idea], list[str]]:
    """The ideas, read and checked as an LLM's are, and what was wrong with the others."""
    miner = _Miner(brief)
    proposals = {"rubric": miner.rubrics(), "examples": miner.examples(embeddings), "questions": miner.questions()}
    ideas, faults = [], []
    for proposal in islice(proposals[stage], 8):
        up_to = miner.counted_up_to if proposal.pop("counts_words", False) else 0
        found, wrong = read_ideas(stage, brief, {"ideas": [proposal]})
        faults += wrong
        for idea in found:
            change = idea.change.model_copy(update={"mined": Mined(up_to=up_to, items=idea.cites)})
            ideas.append(idea.model_copy(update={"change": change}))
    return ideas, faults


class _Miner:
    def __init__(self, brief: Brief) -> None:
        self.brief, self.rows, self.labels = brief, brief.rows, brief.classifier.labels
        self.table = WordTable([text_of(row.state) for row in self.rows])
        self.truth = np.array([row.label.label for row in self.rows])
        self.predicted = np.array([row.label.predicted for row in self.rows])
        counted = len(self.rows) - min(len(self.rows) // 2, _HELD_BACK)
        self.counted, self.counted_up_to = np.arange(len(self.rows)) < counted, self.rows[counted - 1].label.seq
        missed = Counter(row.label.label for row in self.rows if is_wrong(row))
        self.neediest = sorted(set(self.truth.tolist()), key=lambda label: -missed[label])
        """The labels, most often missed first."""
        explained = [row for row in self.rows if words_of(_reason(row))]
        general = [row for row in explained if not _retells(row)]
        # Where most explanations retell their items, the others are no rules either.
        self.explained = general if 2 * len(general) > len(explained) else []

    def rubrics(self) -> Iterator[Proposal]:
        """Each line of a mined rubric ends in the label that it argues for."""
        current = self.brief.context.rubric.splitlines()
        written = [line for line in current if not line.endswith(tuple(f": {label}." for label in self.labels))]
        reasons, for_errors = (
            {self._line(_reason(row), row.label.label): row for row in self._reasons(errors)}
            for errors in (False, True)
        )

        def proposal(operator: str, kept: list[str], said: dict[str, Row], words: list[str]) -> Iterator[Proposal]:
            new = [line for line in (*said, *words) if line not in kept]
            while sum(len(line) + 1 for line in new) > MAX_GROWTH:
                new.pop()
            sources = " and ".join(["reviewers' reasons"] * bool(said) + ["telling words"] * bool(words))
            if new:
                yield {
                    "operator": operator,
                    "rubric": "\n".join(kept + new),
                    "rationale": f"From {sources}{' for mistakes' * (operator == 'target')}.",
                    "cites": [ref(said[line]) for line in new if line in said],
                    "counts_words": bool(words),
                }

        yield from proposal("mutate", written, reasons, [])
        if words := self._word_lines(errors=False):
            yield from proposal("mutate", written, reasons, words)
        if current:
            yield from proposal("target", current, for_errors, self._word_lines(errors=True))

    def questions(self) -> Iterator[Proposal]:
        """None of these names a label: the head finds which way each answer points."""
        brief = self.brief
        if len(brief.context.supporting_questions) >= brief.settings.max_supporting_questions:
            return
        for label in self.neediest[:2]:
            for words in dict.fromkeys(tuple(self._words(label, errors)) for errors in (True, False)):
                if words:
                    question = {"name": f"mentions_{words[0]}", "instructions": f"Does it mention {_either(words)}?"}
                    rationale = f"These words go with {self.labels[label]}."
                    yield {"question": question, "rationale": rationale, "counts_words": True}
        for row in self._reasons(errors=True)[:2]:
            name = "_".join(sorted(words_of(_reason(row)))[:3])
            question = {"name": f"reason_{name}", "instructions": f"Is this true of it: {_reason(row)}?"}
            yield {"question": question, "rationale": "A reviewer explained a mistake so.", "cites": [ref(row)]}
        for shared in brief.sibling_questions[:2]:
            yield {"question": shared.model_dump(), "rationale": "Another classifier asks it anyway."}

    def examples(self, embeddings: NDArray[Any] | None) -> Iterator[Proposal]:
        current, most = self.brief.context.examples, self.brief.settings.max_examples
        vectors = self.table.vectors() if embeddings is None else embeddings
        distinct = {row.text_key: index for index, row in enumerate(self.rows) if can_be_example(row)}.values()
        present = set(self.truth.tolist())
        # Examples of only some labels would draw the decision model away from the others.
        if len(present) < len(self.labels) or len(present) > most:
            return

        def typical(label: int, count: int, among: Sequence[int]) -> list[Row]:
            own = [index for index in among if self.truth[index] == label][-300:]
            return [self.rows[own[index]] for index in representatives(vectors[own], count)]

        ranked = [typical(label, most // len(present), list(distinct)) for label in sorted(present)]
        for each in dict.fromkeys((most // len(present), max(most // len(present) // 2, 1))):
            while each > 1 and _size([row for rows in ranked for row in rows[:each]]) > MAX_EXAMPLES_CHARACTERS:
                each -= 1
            chosen = [rows[place] for place in range(each) for rows in ranked if place < len(rows)]
            if chosen and _size(chosen) <= MAX_EXAMPLES_CHARACTERS:
                yield {"examples": list(map(ref, chosen)), "rationale": "The most typical items of each label."}
        shown = {example.item_id for example in current}
        missed = [index for index in distinct if is_wrong(self.rows[index]) and self.rows[index].item_id not in shown]
        for label in self.neediest[:2]:
            places = [place for place, example in enumerate(current) if example.label == self.labels[label]]
            for place, row in zip(reversed(places), typical(label, _SWAPS // 2, missed), strict=False):
                swap = {"out": f"e{place}", "in": ref(row)}
                yield {"swap": swap, "rationale": f"A typical {self.labels[label]} item that was missed."}

    def _line(self, text: str, label: int) -> str:
        return f"{text}: {self.labels[label]}."

    def _words(self, label: int, errors: bool) -> list[str]:
        """The words that mark a label: among all items, or among those that were given another."""
        among = self.counted & (self.predicted != label) if errors else self.counted
        return self.table.telling(self.truth == label, among, _WORDS)

    def _word_lines(self, errors: bool) -> list[str]:
        found = ((self._words(label, errors), label) for label in self.neediest)
        return [self._line(f"About {_either(words)}", label) for words, label in found if words]

    def _reasons(self, errors: bool) -> list[Row]:
        """The explanations that best stand for each label's, the labels taking turns. Repeats are left out."""
        ranked = []
        for label in self.neediest:
            own = [row for row in self.explained if row.label.label == label and (is_wrong(row) or not errors)][-200:]
            order = representatives(WordTable([_reason(row) for row in own]).vectors(), _LINES) if own else []
            said: set[str] = set()
            for place, row in enumerate(own[index] for index in order):
                if words_of(_reason(row)) - said:
                    ranked.append((place, row))
                    said |= words_of(_reason(row))
        return [row for _, row in sorted(ranked, key=lambda pair: pair[0])[:_LINES]]


def _reason(row: Row) -> str:
    """The explanation as one sentence without its full stop."""
    text = " ".join((row.label.explanation or "").split())[:_REASON_CHARACTERS]
    return re.sub(r"[.;!?]+(\s+|$)", ", ", text).strip(", ")


def _retells(row: Row) -> bool:
    """Whether the explanation is mostly its item's own words, and so about that item alone."""
    words = words_of(_reason(row))
    shared = len(words & words_of(text_of(row.state)))
    return shared >= 2 and 2 * shared >= len(words)


def _either(words: Sequence[str]) -> str:
    return " or ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def _size(rows: Sequence[Row]) -> int:
    return sum(len(text_of(row.state)) for row in rows)
