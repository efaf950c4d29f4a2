"""Fits a head for a context on a job's view of the labels."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..domain.definition import ClassifierDefinition, CyclotronDefinition
from ..domain.items import Partition, text_key, text_of
from ..domain.labels import Row
from ..domain.questions import Context
from ..learning.selection import Selection
from ..learning.training import MAX_ROWS, TrainingSet, class_descriptions
from .job import Job, Outcome
from .services import Answers, Services

BACKFILL_ITEMS = 200
SMALLEST_BACKFILL = 100
"""A round waits until it can afford this many items, where there are as many."""


async def serving_rows(definition: CyclotronDefinition, services: Services) -> list[Row]:
    """The labels that a serving head is fitted on."""
    development: list[Partition] = ["development"] if definition.learning.fit_on_development else []
    return await services.rows(["training", *development], MAX_ROWS)


async def refit(definition: CyclotronDefinition, job: Job, services: Services) -> Outcome:
    version = job.portfolio.active
    rows = await serving_rows(definition, services)
    if job.backfill:
        await services.answers(rows[-BACKFILL_ITEMS:], [version.context], ask=True)
    contexts = [version.context, version.stand_in] if version.stand_in else [version.context]
    found = await services.answers(rows, contexts, ask=False)
    answers = [own or stand_in for own, stand_in in zip(found[0], found[-1], strict=True)]
    head = await fit(definition, definition.classifier(job.classifier), version.context, rows, answers, services)
    return Outcome(head=head, labels=len(rows))


def flattering(context: Context) -> Callable[[Row], bool]:
    """Whether a row's answers under the context are unlike a new item's, as the context was made from that row."""
    shown, mined = {text_key(example.values) for example in context.examples}, context.mined

    def flatters(row: Row) -> bool:
        counted = row.label.partition == "training" and row.label.seq <= mined.up_to
        return counted or row.text_key in shown or row.item_id in mined.items

    return flatters


async def fit(
    definition: CyclotronDefinition,
    classifier: ClassifierDefinition,
    context: Context,
    rows: Sequence[Row],
    answers: Sequence[Answers],
    services: Services,
    text: bool = True,
) -> bytes | None:
    """Without `text` the head reads the answers alone, which is far quicker to fit."""
    questions, selection = classifier.questions(context), Selection(classifier)
    flatters = flattering(context)
    descriptions = class_descriptions(classifier.labels, context.criteria)
    training = TrainingSet(
        classes=len(classifier.labels),
        positive=selection.positive,
        labels=[row.label.label for row in rows],
        weights=[1 / (row.label.propensity or 1) for row in rows],
        groups=[row.text_key for row in rows],
        widths=[len(question.labels) for question in questions],
        answers=[None if flatters(row) else answer for row, answer in zip(rows, answers, strict=True)],
        texts=[text_of(row.state) for row in rows] if text and definition.learning.text_features else None,
        embeddings=await services.embeddings(rows) if text else None,
        descriptions=descriptions,
        description_embeddings=await services.embed(descriptions) if text else None,
        objective=selection.objective,
        seed=definition.seed,
    )
    return await services.fit(training)
