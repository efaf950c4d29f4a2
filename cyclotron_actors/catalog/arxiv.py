"""arXiv's metadata records as items, from a local file or a data set on the model hub."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

from ..datafiles.faults import Fault
from ..datafiles.formats import read_rows
from ..domain.errors import InvalidInput
from ..domain.items import LabeledItem
from ..store.database import to_json

_VALUES = ("title", "abstract", "authors", "categories")


def arxiv_items(path: Path) -> Iterator[LabeledItem]:
    """In order of submission, and of id within one moment."""
    # The whole archive is gigabytes, and SQLite sorts on disk.
    with closing(sqlite3.connect("")) as scratch:
        scratch.execute("CREATE TABLE records (key, body)")
        scratch.executemany("INSERT INTO records VALUES (?, ?)", _keyed(path))
        for (body,) in scratch.execute("SELECT body FROM records ORDER BY key"):
            yield LabeledItem.model_validate_json(body)


def _keyed(path: Path) -> Iterator[tuple[str, str]]:
    try:
        for number, record in read_rows(path, None):
            try:
                submitted = _submitted(record)
                values = {name: _flowed(record[name]) for name in _VALUES if record.get(name)}
                item = {"id": record["id"], "values": {"title": values["title"]} | values, "arrived_at": submitted}
                LabeledItem.model_validate(item)
            except (LookupError, TypeError, ValueError):
                raise Fault("an arXiv record needs an id, a title, and versions or an update_date", number) from None
            yield f"{submitted.isoformat()} {record['id']}", to_json(item)
    except Fault as fault:
        raise fault.located(path) from None


def _submitted(record: dict[str, Any]) -> datetime:
    versions = record.get("versions")
    time = (
        parsedate_to_datetime(versions[0]["created"])
        if versions
        else datetime.fromisoformat(str(record["update_date"]))
    )
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def _flowed(value: object) -> object:
    """arXiv wraps its text at 80 columns."""
    return " ".join(value.split()) if isinstance(value, str) else value


def download(dataset: str, filename: str, revision: str, *, anonymous: bool) -> tuple[Path, str]:
    """The file in the hub's local cache, and a name for it that has the commit which `revision` resolved to."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    if not all(part.strip(".") for part in filename.replace("\\", "/").split("/")):
        raise InvalidInput(f"{filename[:200]!r} is not a file's name within a data set; write one like data/2024.jsonl")
    try:
        token = False if anonymous else None
        path = Path(hf_hub_download(dataset, filename, repo_type="dataset", revision=revision, token=token))
    except Exception as error:
        cause = type(error).__name__
        raise InvalidInput(f"cannot fetch {filename} of {dataset} at {revision} ({cause}); check all three") from None
    return path, f"hf://datasets/{dataset}@{path.parents[filename.count('/')].name}/{filename}"
