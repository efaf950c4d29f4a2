"""Guesses a starting config from a data file."""

from __future__ import annotations

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ..domain.errors import InvalidInput
from ..domain.limits import MAX_CLASSIFIERS, MAX_LABELS
from .cells import EXPLANATION, TRUTHS, is_missing, label_key, name_key
from .columns import Columns
from .reader import numbered_items

_TEXT_NAME = re.compile(r"text|subject|title|body|message|abstract|description|content|query|question|summary")
_LABEL_NAME = re.compile(r"(.*_)?(labels?|class|category|target|intent|tag|decision|verdict|gold|y)(_.*)?")
_REMARK_NAME = re.compile(r"explanation|reason|rationale|justification|(?<![a-z])(why|notes?)(?![a-z])")
_POSITIVE = ("yes", "true", "1", "include", "included", "relevant", "spam")
_LONGEST_LABEL = 100


@dataclass
class _Column:
    """What the whole file holds under one name, in bounded memory."""

    cells: int = 0
    characters: int = 0
    spaces: int = 0
    spellings: Counter[str] | None = field(default_factory=Counter)
    """None once the cells are too long or too varied to be labels."""

    def add(self, cell: object) -> None:
        text = cell if isinstance(cell, str) else json.dumps(cell)
        self.cells += 1
        self.characters += len(text)
        self.spaces += text.strip().count(" ")
        if self.spellings is not None:
            self.spellings[text.strip()] += 1
            if text is not cell or len(text) > _LONGEST_LABEL or len(self.spellings) > 10 * MAX_LABELS:
                self.spellings = None

    @property
    def is_prose(self) -> bool:
        return self.spaces >= 3 * self.cells > 0

    @property
    def labels(self) -> list[str]:
        """Each label in its most common spelling. Empty if the cells cannot be labels."""
        labels: dict[str, str] = {}
        for text, _ in (self.spellings or Counter()).most_common():
            if not is_missing(text):
                key = label_key(text)
                labels.setdefault(key, key if key.lstrip("-").isdigit() else text)
        return [labels[key] for key in sorted(labels)] if len(labels) <= MAX_LABELS else []


def draft_config(path: str | os.PathLike[str]) -> str:
    """The TOML of a config that replays this file. A column that may hold labels is never shown to the model."""
    path = Path(path)
    columns = Columns(None)
    values: dict[str, _Column] = defaultdict(_Column)
    labeled: dict[str, _Column] = defaultdict(_Column)
    for _, item in numbered_items(path, None, columns):
        for name, value in item.values.items():
            values[name].add(value)
        for name, label in item.labels.items():
            labeled[_as_id(name)].add(label)
    if not values:
        raise InvalidInput(f"{path}: there are no values in it; a table needs a header and at least one row below it")
    if any(columns.value_names.values()):
        fields, labeled = _sort_columns(values, explained={name_key(name) for name in columns.value_names})
    else:
        fields = [name for name in values if _as_id(name) not in labeled]
    if not fields:
        raise InvalidInput(f"{path}: every column looks like a label; add the text to decide on, in a column 'text'")

    chosen = {name: column.labels for name, column in labeled.items() if column.labels}
    chosen = dict(list(chosen.items())[:MAX_CLASSIFIERS])
    lines = [
        "# A guess from the data file. Write each question as you would ask a colleague,",
        "# and remove any classifier that you do not want.",
        f"id = {_quoted(_as_id(path.name.split('.')[0]))}",
        f"fields = {_listed(fields)}  # what the model sees",
    ]
    if unused := [name for name in values | labeled if name not in fields and name not in chosen]:
        lines.append(f"# Not shown to the model: {', '.join(map(_quoted, unused))}")
    if not chosen:
        lines.append("# No labels were found, so the classifier below is a placeholder.")
        chosen = {"my_classifier": ["yes", "no"]}
    for name, labels in chosen.items():
        lines += ["", *_classifier(_as_id(name), labels)]
    return "\n".join(lines) + "\n"


def _sort_columns(columns: dict[str, _Column], explained: set[str]) -> tuple[list[str], dict[str, _Column]]:
    """A table's fields and its label columns. What is neither clearly is left out of both."""
    named = {name for name in columns if _LABEL_NAME.fullmatch(name) or name_key(name + EXPLANATION) in explained}
    rest = [name for name in columns if name not in named and not _REMARK_NAME.search(name)]
    texts = [name for name in rest if _TEXT_NAME.search(name) and not _is_few_words(columns[name])]
    fields = [name for name in rest if name in texts or (columns[name].is_prose and not _repeats(columns[name]))]
    if not fields:
        # The longest column is the text, however short or repetitive.
        candidates = rest or [name for name in columns if name not in named and EXPLANATION[1:] not in name]
        fields = sorted(candidates, key=lambda name: (bool(_TEXT_NAME.search(name)), columns[name].characters))[-1:]
    labeled = {
        name: column
        for name, column in columns.items()
        if name not in fields and EXPLANATION[1:] not in name and (name in named or _holds_labels(column))
    }
    return fields, labeled


def _repeats(column: _Column) -> bool:
    return 0 < len(column.labels) <= max(column.cells / 2, 2) and len(column.labels) < column.cells


def _is_few_words(column: _Column) -> bool:
    """True of `message_type`, whose name alone would pass for text."""
    return _repeats(column) and column.spaces < column.cells


def _holds_labels(column: _Column) -> bool:
    labels = column.labels
    are_measures = len(labels) > 10 and not any(character.isalpha() for character in "".join(labels))
    is_pair = len(labels) == 2 and not column.is_prose
    return len(labels) > 1 and (_repeats(column) or is_pair) and not are_measures


def _classifier(name: str, labels: list[str]) -> list[str]:
    if len(labels) == 1:
        opposites = {one: other for pair in TRUTHS for one, other in (pair, pair[::-1])}
        labels = [*labels, opposites.get(label_key(labels[0]), f"not {labels[0]}")]
    positive = [label for label in labels if label_key(label) in _POSITIVE] if len(labels) == 2 else []
    words = name.replace("_", " ")
    lines = ["[[classifiers]]", f"id = {_quoted(name)}"]
    if len(positive) == 1:
        labels = sorted(labels, key=lambda label: label not in positive)
        lines.append(f"question = {_quoted(f'Does {words!r} apply to this item?')}")
        return [*lines, f"labels = {_listed(labels)}", f"positive_label = {_quoted(positive[0])}"]
    return [*lines, f"question = {_quoted(f'Which {words} fits this item?')}", f"labels = {_listed(labels)}"]


def _as_id(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", name.casefold()))[:100] or "items"


def _listed(texts: Iterable[str]) -> str:
    quoted = [_quoted(text) for text in texts]
    line = ", ".join(quoted)
    return f"[{line}]" if len(line) < 90 else "[\n" + "".join(f"    {text},\n" for text in quoted) + "]"


def _quoted(text: str) -> str:
    """A JSON string is a TOML string, but for the one control character that JSON leaves alone."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
