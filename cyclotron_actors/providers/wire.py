"""The System One wire format: where a question's context goes, and how a reply is read."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import orjson
from cachetools import FIFOCache, cached

from ..domain.items import Values
from ..domain.questions import Answer, Question, Reply
from .replies import MALFORMED, DeclinedReply, Prices, UnusableReply, describe, distribution

RENDERING = 1
"""Part of each identity. Raise it with any change to what a model is sent."""
RUBRIC_HEADING = "\n\nRubric:\n"
TIME_HEADING = "\n\nThe current date and time: "
EXAMPLES_HEADING = "\n\nLabelled examples of other items, one per line:\n"

_MAX_RENDERED_BYTES = 32_000_000


def examples_of(question: Question) -> list[Values]:
    return [{"item": example.values, "label": example.label} for example in question.examples]


def choice(question: Question) -> Values:
    """The question with all its context, in strings only, which every known server takes.

    The rubric goes in the criteria, where Jev heeds it most: under the label whose case it makes, else the first.
    """
    instructions = question.instructions
    if question.current_datetime:
        instructions += TIME_HEADING + question.current_datetime
    if question.examples:
        instructions += EXAMPLES_HEADING + b"\n".join(map(orjson.dumps, examples_of(question))).decode()
    criteria = {label: question.criteria.get(label) or label for label in question.labels}
    if question.rubric:
        criteria[question.rubric_label or question.labels[0]] += RUBRIC_HEADING + question.rubric
    return {"type": "choice", "instructions": instructions, "criteria": criteria}


@cached(FIFOCache(_MAX_RENDERED_BYTES, getsizeof=sys.getsizeof), key=attrgetter("key"))
def rendered(question: Question) -> bytes:
    return orjson.dumps(choice(question))


def request_body(model: bytes, state: bytes, questions: Iterable[bytes]) -> bytes:
    """Join parts that are JSON already. Questions are named by position."""
    named = b",".join([b'"q%d":%b' % numbered for numbered in enumerate(questions)])
    return b'{"model":%b,"state":%b,"questions":{%b}}' % (model, state, named)


def read_reply(body: Any, questions: Sequence[Question], prices: Prices, source: str) -> Reply:
    """Validate a decoded reply. Messages quote nothing from it."""
    usage = body.get("usage") if isinstance(body, dict) else None
    spend = prices.spend(usage)
    try:
        if body.get("truncated") or (isinstance(usage, dict) and _reports_a_cut(usage)):
            raise DeclinedReply(f"{source} read only part of the request; shorten the item or the context", spend)
        answers: list[Answer] = []
        for index, question in enumerate(questions):
            answer = body["answers"][f"q{index}"]
            if answer.get("type") == "refusal" or answer.get("truncated"):
                raise DeclinedReply(f"{source} refused, or read only part of, {question.instructions[:60]!r}", spend)
            if (probabilities := answer.get("probabilities")) is not None:
                answers.append(distribution(probabilities, question.labels))
            elif answer["choice"] in question.labels:
                answers.append(question.labels.index(answer["choice"]))
            else:
                raise ValueError("it chose a label that was not offered")
    except MALFORMED as error:
        raise UnusableReply(f"{source} sent an unusable reply: {describe(error)}", spend) from None
    model = body.get("model")
    return Reply(answers, model if isinstance(model, str) else "", spend)


def _reports_a_cut(usage: Values) -> bool:
    """`options` is Laya's report of labels that were cut until they read the same."""
    return any(map(usage.get, ("truncated", "state_tokens_dropped", "truncated_questions", "options")))
