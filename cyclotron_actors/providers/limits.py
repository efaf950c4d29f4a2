"""Checks a request against a provider's declared limits before it is paid for."""

from __future__ import annotations

from collections.abc import Sequence

from ..domain.errors import RequestRejected
from ..domain.questions import Question

# No provider here publishes its tokenizer, and English takes 3.6 to 5.5 characters a token. So requests are packed
# by a low figure and refused by a high one. What lies between is for the server to judge.
FEW_BYTES_PER_TOKEN = 3
MANY_CHARACTERS_PER_TOKEN = 6


def check_labels(questions: Sequence[Question], most: int, source: str) -> None:
    for question in questions:
        if not 2 <= len(question.labels) <= most:
            raise RequestRejected(
                f"{source} takes 2 to {most} labels, and {question.instructions[:60]!r} has {len(question.labels)}"
            )


def check_length(what: str, text: bytes, tokens: int | None, source: str) -> None:
    """Refuse a text that the model surely cannot read to its end."""
    if tokens and (length := len(text.decode())) > tokens * MANY_CHARACTERS_PER_TOKEN:
        raise RequestRejected(
            f"{source} reads {tokens:,} tokens of {what}, and here that is {length:,} characters; "
            "shorten the item, choose fewer `fields`, or shorten the rubric and examples"
        )


def pack(questions: Sequence[Question], sizes: Sequence[int], room: float, most: int) -> list[Sequence[Question]]:
    """Consecutive groups of at most `most` questions whose sizes fit `room`. One that never fits goes alone."""
    groups: list[Sequence[Question]] = []
    start = used = 0
    for index, size in enumerate(sizes):
        if index > start and (used + size > room or index - start == most):
            groups.append(questions[start:index])
            start, used = index, 0
        used += size
    return [*groups, questions[start:]]


def require_one_request(groups: Sequence[Sequence[Question]], independent: bool, source: str) -> None:
    if len(groups) > 1 and not independent:
        raise RequestRejected(
            f"these {sum(map(len, groups))} questions do not fit one request to {source}, and they cannot be "
            "asked apart because its answers depend on each other; use fewer or shorter questions"
        )
