"""The reviewer's screen and keys. It holds no logic of reviewing or learning."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import Screen
from textual.widgets import Footer, Input, Static

from ...domain.definition import ClassifierDefinition
from ...domain.errors import CyclotronError
from ...domain.limits import MAX_TEXT_LENGTH
from ...store.store import Store
from ..terminal import plain
from . import pages
from .desk import Card, Desk
from .dialogs import Menu, Page
from .pages import lines, safe

KEYED_LABELS = 9
STAGES = {
    "rubric": "rubric: look for better wording",
    "examples": "examples: look for labelled items to show the model",
    "questions": "questions: look for supporting questions",
    "classifier": "classifier: fit the head again",
}
KEYS = [
    *((str(index + 1), f"label({index})", "") for index in range(KEYED_LABELS)),
    ("slash", "find", ""),
    ("e", "explain", "explain"),
    ("enter,escape", "leave_text", "end the text, then give the label"),
    ("s", "skip(False)", "skip"),
    ("S", "skip(True)", ""),
    ("u", "undo", "undo"),
    ("space", "page", ""),
    ("v", "view('version')", "version"),
    ("i", "view('ideas')", "ideas"),
    ("r", "view('request')", "request"),
    ("o", "view('optimizer')", ""),
    ("l", "learn", "learn"),
    ("p", "retry", ""),
    ("question_mark", "view('keys')", "keys"),
    ("q", "app.quit", "quit"),
    ("ctrl+c", "app.quit", ""),
]
HELP = """\
1-9  Give the label shown beside that key. It is saved at once.
/    Find a label by name.
e    Write why, before you give the label. Enter ends the text.
s    Skip this question, or with S the item. It comes last next time.
u    Undo your last label or skip, and return to its item.

Arrows, Space and Page Up scroll the item.

v    The active version: its status, rubric, examples and questions.
i    The ideas, and what became of them.
o    The latest exchange with the optimizer.
r    The request behind this prediction, and what weighed most.
l    Run a stage of learning now.
p    Try the provider again now.
q    Quit. The same command carries on from here."""


class Explanation(Input):
    def on_paste(self, event: events.Paste) -> None:
        """The field itself would keep only the first line."""
        event.text = plain(" ".join(event.text.split()))


class Reviewing(Screen[None]):
    AUTO_FOCUS = "#item"
    # With priority, a key takes effect before the next is read. Otherwise fast typing would reach the wrong widget.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(key, action, words, show=bool(words), priority=True) for key, action, words in KEYS
    ]

    def __init__(self, desk: Desk, total: int) -> None:
        super().__init__()
        self._desk, self._total, self._cyclotron = desk, total, desk.cyclotron
        self._several = len(desk.cyclotron.definition.classifiers) > 1
        self._shown: object = ()
        self._keyed: list[str] = []
        self._activity: deque[Text] = deque(maxlen=30)

    def compose(self) -> ComposeResult:
        yield Static(id="top")
        with Horizontal():
            yield VerticalScroll(Static(id="values"), id="item", classes="box")
            with Vertical(id="side"):
                for name in ("predictions", "rubric", "learning"):
                    with VerticalScroll(classes="box", id=f"{name}-box", can_focus=False) as box:
                        box.border_title, box.display = name.capitalize(), self._several or name != "predictions"
                        yield Static(id=name)
        yield Static(id="notice")
        yield Static(id="question")
        yield Explanation(
            placeholder="e: explain why, before you give the label",
            max_length=MAX_TEXT_LENGTH,
            compact=True,
            select_on_focus=False,
        )
        yield Footer(compact=True)

    async def on_mount(self) -> None:
        self._desk.on_change = lambda: self.call_later(self._draw)
        await self._draw()
        self.run_worker(self._desk.work())
        self.run_worker(self._follow())

    def on_resize(self, event: events.Resize) -> None:
        self.query_one("#side").display = event.size.width >= 70

    @property
    def _classifier(self) -> ClassifierDefinition:
        card, definition = self._desk.card, self._cyclotron.definition
        return definition.classifier(card.todo[0]) if card else definition.classifiers[0]

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except CyclotronError as error:
            self.notify(plain(error), severity="error", markup=False, timeout=10)

    def _put(self, name: str, text: Text) -> None:
        self.query_one(f"#{name}", Static).update(text)

    async def _draw(self) -> None:
        desk, card, classifier = self._desk, self._desk.card, self._classifier
        if card is not self._shown:
            self._shown, box = card, self.query_one("#item")
            box.border_title = safe(f"{card.item.id} ({card.number:,} of {self._total:,})" if card else "")
            done = Text("Nothing is left to review. Press q to quit, or u to undo.")
            fields = self._cyclotron.definition.fields or ()
            self._put("values", pages.values_page(card.item.values, fields) if card else done)
            box.scroll_home(animate=False)
        self._put("question", self._question(card, classifier) if card else Text())
        self._put("notice", self._notice(card))
        results = card.decision.results if card and card.decision else {}
        said = (safe(f"{n}: {pages.prediction(r)}", "bold" * (n == classifier.id)) for n, r in results.items())
        self._put("predictions", lines(said))
        with self._reporting():
            version = await self._cyclotron.connection.coordinator.read(Store.version, classifier.id)
            alignment = (await self._cyclotron.status(classifier.id)).alignment
            assert version
            rubric = pages.rubric_page(version.context.rubric, version.context.criteria)
            self._put("rubric", rubric or Text("None yet. It is learned from your labels and explanations.", "dim"))
            self.query_one("#rubric-box").border_title = f"Rubric, version {version.number}"
            parts = [self._cyclotron.definition.id, f"{desk.labels:,} labelled now"]
            if alignment.accuracy is not None:
                parts.append(f"agreed with you on {alignment.accuracy:.0%} of the last {alignment.labels:,}")
            parts += [f"{desk.not_selected:,} needed no review"] * bool(desk.not_selected)
            self._put("top", safe(" · ".join(parts)))

    def _question(self, card: Card, classifier: ClassifierDefinition) -> Text:
        """Few labels have fixed keys. Of many, the likeliest do."""
        result, labels = card.decision.results[classifier.id] if card.decision else None, classifier.labels
        many, chances = len(labels) > KEYED_LABELS, (result.probabilities or {result.label: 1}) if result else {}
        self._keyed = sorted(chances, key=lambda label: -chances[label])[:KEYED_LABELS] if many else list(labels)
        keys = [*enumerate(self._keyed, 1), *[("/", "find")] * many]
        # Without a space between them, a key and its label stay on one line.
        choices = Text("   ").join(Text.assemble((f"[{key}]", "bold cyan"), safe(words)) for key, words in keys)
        if result:
            said = safe(f"Predicted: {pages.prediction(result)}", "yellow")
        else:
            said = Text("No prediction" if card.error or self._desk.outage else "Predicting…", "dim")
        return lines([safe(classifier.question, "bold"), choices, said])

    def _notice(self, card: Card | None) -> Text:
        desk, parts = self._desk, []
        if trouble := desk.outage or (card and card.error):
            parts.append(
                safe(f"Cannot decide (p: try again): {str(trouble)[:300]}. Your labels are still saved.", "red")
            )
        if desk.held and (desk.outage or any(each.error for each in desk.held)):
            parts.append(Text(f"{len(desk.held):,} labelled items wait in the store for a decision.", "yellow"))
        if desk.acts:
            last = desk.acts[-1]
            did = "Skipped" if last.label is None else f"Saved {last.label}{', with why,' * bool(last.explanation)} for"
            parts.append(safe(f"{did} {last.card.item.id[:40]}.", "dim"))
        return lines(parts)

    async def _follow(self) -> None:
        cyclotron = self._cyclotron
        cursor = max((await cyclotron.connection.coordinator.read(Store.checkpoint)).events - 100, 0)
        self._put("learning", Text("Learning starts after a few labels.", "dim"))
        while True:
            try:
                page = await cyclotron.trace_events(cursor, wait=1)
            except CyclotronError:
                await asyncio.sleep(1)
                continue
            cursor = page.cursor
            if news := [line for event in page if (line := pages.activity(event, self._several))]:
                self._activity.extendleft(news)
                self._put("learning", lines(self._activity))
                self.call_later(self._draw)

    async def _give(self, label: str | None, whole_item: bool = False) -> None:
        text = self.query_one(Input)
        if self._desk.card:
            with self._reporting():
                await self._desk.give(label, text.value.strip() if label else "", whole_item)
                text.value = ""
            await self._draw()

    async def action_label(self, index: int) -> None:
        if index < len(self._keyed):
            await self._give(self._keyed[index])

    async def action_skip(self, whole_item: bool) -> None:
        await self._give(None, whole_item)

    async def action_find(self) -> None:
        card, classifier = self._desk.card, self._classifier

        async def chosen(label: str | None) -> None:
            if label is not None and (self._desk.card, self._classifier) == (card, classifier):
                await self._give(label)

        if card:
            await self.app.push_screen(Menu("Label", {label: label for label in classifier.labels}), chosen)

    async def action_undo(self) -> None:
        with self._reporting():
            if act := await self._desk.undo():
                self.query_one(Input).value = act.explanation
            else:
                self.notify("There is nothing to undo in this sitting.")
        await self._draw()

    def action_explain(self) -> None:
        self.set_focus(self.query_one(Input))

    async def action_leave_text(self) -> None:
        # The keys typed just before may still be in the field's queue.
        self.query_one(Input).call_later((typed := asyncio.Event()).set)
        await typed.wait()
        self.set_focus(self.query_one("#item"))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "leave_text" or isinstance(self.focused, Input)

    def action_page(self) -> None:
        self.query_one("#item").scroll_page_down(animate=False)

    def action_retry(self) -> None:
        self._desk.retry()
        self.notify("Trying the provider again.", timeout=2)

    async def action_view(self, name: str) -> None:
        cyclotron, classifier = self._cyclotron, self._classifier.id
        with self._reporting():
            if name == "keys":
                text = Text(HELP)
            elif name == "request":
                text = await pages.request_page(cyclotron, self._desk.card)
            else:
                page = {"version": pages.version_page, "ideas": pages.ideas_page, "optimizer": pages.optimizer_page}
                text = await page[name](cyclotron, classifier)
            self.app.push_screen(Page(name.capitalize(), text))

    def action_learn(self) -> None:
        classifier = self._classifier.id

        async def run(stage: Any) -> None:
            self.notify(f"Running the {stage} stage. You can go on reviewing.", timeout=3)
            with self._reporting():
                result = await self._cyclotron.step(stage, classifier=classifier, resume=True)
                ending = f"paused: {result.reason}" if result.reason else "is done"
                self.notify(plain(f"The {stage} stage {ending}."), markup=False)

        def chosen(stage: str | None) -> None:
            if stage:
                self.run_worker(run(stage))

        self.app.push_screen(Menu("Stage", STAGES), chosen)


class Reviewer(App[None]):
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    #top { background: $panel; padding: 0 1; height: 1; }
    #item { width: 2fr; }
    #side { width: 1fr; max-width: 60; }
    .box { border: round $primary-darken-2; padding: 0 1; scrollbar-size-vertical: 1; }
    #predictions-box { height: auto; max-height: 30%; }
    #notice, #question { padding: 0 1; }
    Reviewing Input { margin: 0 1; }
    Page, Menu { background: $background; }
    Menu OptionList { height: 1fr; }
    """

    def __init__(self, desk: Desk, total: int) -> None:
        super().__init__()
        self._reviewing = Reviewing(desk, total)

    def get_default_screen(self) -> Screen[None]:
        return self._reviewing
