"""All that the reviewer shows, as text. Nothing here is parsed as markup, and no control character gets through."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import orjson
from rich.text import Text

from ...client.cyclotron import Cyclotron
from ...domain.decisions import Result
from ...domain.events import Event, OptimizerExchange, parse_events
from ...domain.items import Values
from ...domain.questions import Example, Question
from ...server.trace_details import Details, read_details
from ...store.store import Store
from ..summary import status_lines
from ..terminal import plain
from .desk import Card

MAX_CHARACTERS = 50_000
"""Of one value. Laying out more would hold up the keys."""
SHOWN_IDEAS = 100


def safe(words: object, style: str = "") -> Text:
    whole = str(words).replace("\r\n", "\n")
    rest = f"\n… and {len(whole) - MAX_CHARACTERS:,} more characters" if len(whole) > MAX_CHARACTERS else ""
    return Text(plain(whole[:MAX_CHARACTERS] + rest).expandtabs(4), style)


def lines(parts: Iterable[Text]) -> Text:
    return Text("\n").join(parts)


def sections(parts: Iterable[tuple[str, object]]) -> Text:
    """Headed paragraphs, without the empty ones."""
    bodies = [(heading, body if isinstance(body, Text) else safe(body)) for heading, body in parts]
    return Text("\n\n").join(lines([safe(heading, "bold cyan"), body]) for heading, body in bodies if body)


def values_page(values: Values, first: Iterable[str] = ()) -> Text:
    ordered = {name: values[name] for name in (*first, *values) if name in values}
    return sections((name, v if isinstance(v, str) else orjson.dumps(v).decode()) for name, v in ordered.items())


def prediction(result: Result) -> str:
    if result.confidence is None:
        return result.label
    # A head that aims at F1 gives a rare label well below even odds, and "10% sure" would look like a fault.
    if result.confidence < max((result.probabilities or {}).values(), default=0):
        return f"{result.label}, so as not to miss one ({result.confidence:.0%} likely)"
    return f"{result.label}, {result.confidence:.0%} sure"


def rubric_page(rubric: str, criteria: Mapping[str, str]) -> Text:
    said = [Text.assemble(safe(f"{label}: ", "bold"), safe(words)) for label, words in criteria.items()]
    return lines([*said, *([safe(rubric)] if rubric else [])])


def activity(event: Event, named: bool) -> Text | None:
    """A line for what learning has just done, if it is worth one."""
    match event.type:
        case "job_started" if event.kind == "round":
            words = f"Looking for ideas: {', '.join(event.stages)}" if event.stages else "Trying queued ideas"
        case "job_stopped":
            words = f"Learning {'paused' if event.paused else 'failed'}: {event.reason}"
        case "idea_judged" if event.verdict in ("advanced", "retired"):
            words = f"An idea {'went on trial' if event.verdict == 'advanced' else 'was retired'}. {event.reason}"
        case "promoted" | "dropped" | "restored" | "redefined":
            words = f"Version {event.version}: {event.summary}"
        case "stage_finished":
            words = f"{event.stage.capitalize()}: {'no new idea' if event.status == 'nothing' else event.summary}"
        case "refit" | "review_rate":
            words = event.summary
        case "model_changed":
            words = f"The model changed from {event.before} to {event.after}"
        case _:
            return None
    who = f"{event.classifier}: " if named and event.classifier else ""
    return safe(f"• {who}{words[:1].upper()}{words[1:]}", "bold green" if event.type == "promoted" else "")


async def version_page(cyclotron: Cyclotron, classifier: str) -> Text:
    context = (await cyclotron.connection.coordinator.read(Store.version, classifier)).context  # type: ignore[union-attr]
    return sections(
        [
            ("Status", "\n".join(status_lines(await cyclotron.status(classifier)))),
            ("Question", cyclotron.definition.classifier(classifier).question),
            ("Rubric", rubric_page(context.rubric, context.criteria)),
            ("Supporting questions", "\n".join(f"{q.name}: {q.instructions}" for q in context.supporting_questions)),
            *_examples(context.examples),
        ]
    )


async def ideas_page(cyclotron: Cyclotron, classifier: str) -> Text:
    newest = reversed((await cyclotron.ideas(classifier)).ideas)
    entries = sorted(newest, key=lambda entry: entry.verdict not in ("advanced", "promoted"))[:SHOWN_IDEAS]
    return sections(
        (
            f"{entry.verdict.replace('_', ' ').replace('advanced', 'on trial')} ({entry.idea.operator})",
            lines([safe(entry.idea.summary), safe(entry.reason, "dim")]),
        )
        for entry in entries
    ) or Text("There are no ideas yet. They come as labels arrive, or when you run a stage.")


async def optimizer_page(cyclotron: Cyclotron, classifier: str) -> Text:
    found = await cyclotron.connection.coordinator.read(Store.last_event, classifier, ["optimizer_exchange"])
    for event in parse_events(found):
        assert isinstance(event, OptimizerExchange)
        reply = (await cyclotron.blob(event.reply))["content"] if event.reply else f"None: {event.error}"
        sent = [(f"Sent as {message['role']}", message["content"]) for message in await cyclotron.blob(event.prompt)]
        return sections([(f"The latest reply ({event.purpose})", reply), *sent])
    if cyclotron.definition.optimizer.uses_llm:
        return Text("The optimizer has not been called yet.")
    return Text(
        'No LLM is in use, so nothing is sent. For one, set transport = "openai" or "litellm" under [optimizer].'
    )


async def request_page(cyclotron: Cyclotron, card: Card | None) -> Text:
    if not (card and card.decision):
        return Text("There is no decided item to show the request of.")
    details = await cyclotron.connection.coordinator.read(_details_of, card.decision.decision_id)
    [exchange] = [detail.exchange for detail in details.events.values() if detail.exchange]
    parts: list[tuple[str, object]] = [("Model", exchange.model), ("Review", card.decision.review.detail)]
    for name, why in exchange.classifiers.items():
        for key, answer in why.asked:
            question = details.questions[key]
            parts += [(f"{name}: {question.instructions}", _asked(question, answer)), *_examples(question.examples)]
        weighed = "\n".join(f"{weight:+.2f} {what}" for what, weight in why.weights or ())
        parts.append((f"{name}: what weighed for {card.decision.results[name].label}", weighed))
    shown = values_page({name: exchange.values[name] for name in exchange.fields})
    return sections([*parts, ("The item, as the model saw it", shown)])


def _asked(question: Question, answer: list[float] | int) -> Text:
    if isinstance(answer, int):
        said = question.labels[answer]
    else:
        said = ", ".join(f"{label} {p:.0%}" for p, label in sorted(zip(answer, question.labels, strict=True))[:-6:-1])
    return lines(filter(None, [rubric_page(question.rubric, question.criteria), safe(f"Answer: {said}", "bold")]))


def _examples(examples: Iterable[Example]) -> list[tuple[str, object]]:
    return [(f"Example of {example.label}", lines(map(safe, example.values.values()))) for example in examples]


async def _details_of(store: Store, decision_id: str) -> Details:
    position = (await store.decision(decision_id)).position
    [(seq,)] = await store.database.rows("SELECT event FROM decisions WHERE position = ?", position)
    return await read_details(store, [seq])
