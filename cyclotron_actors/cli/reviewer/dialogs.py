"""The screens that open over the item."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Footer, Input, OptionList, Static

from ...domain.questions import fold
from .pages import safe


class Page(ModalScreen[None]):
    """Text to read and scroll."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,v,i,o,r,question_mark", "dismiss", "back")]

    def __init__(self, title: str, text: Text) -> None:
        super().__init__()
        self._heading, self._text = title, text

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="box") as box:
            box.border_title = safe(self._heading)
            yield Static(self._text)
        yield Footer()


class Menu(ModalScreen[str]):
    """Type to narrow the choices, and press Enter for the highlighted one. `choices` maps each to its words."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", "back"),
        Binding("down", "move(1)", show=False),
        Binding("up", "move(-1)", show=False),
    ]

    def __init__(self, title: str, choices: Mapping[str, str]) -> None:
        super().__init__()
        self._heading, self._choices, self._shown = title, choices, list(choices)

    def compose(self) -> ComposeResult:
        yield Input(placeholder=f"{self._heading}: type to narrow, Enter to choose")
        yield OptionList(*map(safe, self._choices.values()))
        yield Footer()

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        words = fold(event.value).split()
        found = [choice for choice, said in self._choices.items() if all(word in fold(said) for word in words)]
        self._shown = sorted(found, key=lambda choice: fold(choice) != fold(event.value))
        options = self.query_one(OptionList).set_options([safe(self._choices[choice]) for choice in self._shown])
        options.highlighted = 0 if self._shown else None

    def action_move(self, by: int) -> None:
        options = self.query_one(OptionList)
        options.action_cursor_down() if by > 0 else options.action_cursor_up()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.query_one(OptionList).action_select()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(self._shown[event.option_index])
