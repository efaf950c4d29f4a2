"""Immutable revisions of classifiers and cyclotrons. Equal content has one revision."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from sqlite3 import Connection
from typing import Any, Literal

from ..domain.definition import ClassifierDefinition, CyclotronDefinition
from ..domain.errors import InvalidInput
from ..domain.record import Record
from ..domain.validation import suggest
from ..store.database import to_json
from .database import json_rows


class ClassifierRevision(Record):
    id: str
    revision: int
    definition: ClassifierDefinition
    at: float
    promoted_from: str | None
    """The run, classifier and supporting question that it once was."""


class CyclotronRevision(Record):
    id: str
    revision: int
    definition: CyclotronDefinition
    at: float
    members: dict[str, int]
    """The revision of each classifier."""


class Activation(Record):
    revision: int
    at: float


class Change(Record):
    """One difference between two definitions. The path is a dotted key, as `with_settings` takes."""

    path: str
    kind: Literal["added", "removed", "changed", "reordered"]
    before: Any = None
    after: Any = None


def save_classifier(db: Connection, classifier: ClassifierDefinition, promoted_from: str | None = None) -> int:
    return _save(db, "classifiers", classifier, promoted_from)


def save_cyclotron(db: Connection, definition: CyclotronDefinition, active: bool = True) -> int:
    """A cyclotron's first revision is active in any case."""
    members = {classifier.id: save_classifier(db, classifier) for classifier in definition.classifiers}
    revision = _save(db, "cyclotrons", definition, to_json(members))
    if active or not activations(db, definition.id):
        activate(db, definition.id, revision)
    return revision


def offer_cyclotron(db: Connection, definition: CyclotronDefinition) -> None:
    """Save and activate a config only if it is new, so that offering it again undoes no later edit."""
    if not revision_of(db, "cyclotrons", definition):
        save_cyclotron(db, definition)


def revision_of(db: Connection, table: str, definition: ClassifierDefinition | CyclotronDefinition) -> int | None:
    sql = f"SELECT max(revision) FROM {table} WHERE id = ? AND body = ?"
    revision: int | None = db.execute(sql, (definition.id, definition.model_dump_json())).fetchone()[0]
    return revision


def _save(db: Connection, table: str, definition: ClassifierDefinition | CyclotronDefinition, last: str | None) -> int:
    sql = f"""INSERT INTO {table} SELECT ?1, count(*) + 1, ?2, ?3, ?4 FROM {table} WHERE id = ?1 RETURNING revision"""
    row = (definition.id, definition.model_dump_json(), time.time(), last)
    return revision_of(db, table, definition) or int(db.execute(sql, row).fetchall()[0][0])


def edit_classifier(db: Connection, edited: ClassifierDefinition, users: Sequence[str] | None) -> int:
    """Also gives each of `users` a new active revision: by default, those that use the classifier's newest one.

    Two cyclotrons may have unrelated classifiers of one name, so sharing means pinning the same revision.
    """
    if users is None:
        users = used_by(db, edited.id, len(classifier_revisions(db, edited.id)))
    for name in users:
        save_cyclotron(db, cyclotron(db, name).definition.with_classifier(edited))
    return save_classifier(db, edited)


def activate(db: Connection, name: str, revision: int) -> None:
    cyclotron(db, name, revision)
    if [activation.revision for activation in activations(db, name)[-1:]] != [revision]:
        db.execute("INSERT INTO activations VALUES (NULL, ?, ?, ?)", (name, revision, time.time()))


def revert(db: Connection, name: str) -> None:
    """Activate the revision that was active before the present one."""
    cyclotron(db, name)
    if len(history := activations(db, name)) < 2:
        raise InvalidInput(f"{name!r} has had only one active revision, so there is none to revert to")
    activate(db, name, history[-2].revision)


def activations(db: Connection, name: str) -> list[Activation]:
    rows = db.execute("SELECT revision, at FROM activations WHERE id = ? ORDER BY seq", (name,))
    return [Activation(revision=revision, at=at) for revision, at in rows]


def cyclotrons(db: Connection) -> list[CyclotronRevision]:
    """The active revision of each."""
    rows = db.execute("SELECT id, revision, max(seq) FROM activations GROUP BY id ORDER BY id").fetchall()
    return [cyclotron(db, name, revision) for name, revision, _ in rows]


def cyclotron(db: Connection, name: str, revision: int | None = None) -> CyclotronRevision:
    """By default the active revision."""
    if name not in (known := [each for (each,) in db.execute("SELECT DISTINCT id FROM cyclotrons")]):
        raise unknown("cyclotron", name, known)
    revision = activations(db, name)[-1].revision if revision is None else revision
    if not (found := cyclotron_revisions(db, name, revision)):
        raise InvalidInput(f"{name!r} has no revision {revision}")
    return found[0]


def cyclotron_revisions(db: Connection, name: str, only: int | None = None) -> list[CyclotronRevision]:
    sql = """SELECT json_object('id', id, 'revision', revision, 'definition', json(body), 'at', at,
                                'members', json(members)) AS body
             FROM cyclotrons WHERE id = ?1 AND revision = ifnull(?2, revision) ORDER BY revision"""
    return [CyclotronRevision.model_validate(row) for row in json_rows(db, sql, name, only)]


def classifier_revisions(db: Connection, name: str | None = None) -> list[ClassifierRevision]:
    """All revisions of one classifier, or the newest of each."""
    sql = """SELECT json_object('id', id, 'revision', revision, 'definition', json(body), 'at', at,
                                'promoted_from', promoted_from) AS body FROM classifiers c
             WHERE id = ?1 OR (?1 IS NULL AND revision = (SELECT max(revision) FROM classifiers WHERE id = c.id))
             ORDER BY id, revision"""
    return [ClassifierRevision.model_validate(row) for row in json_rows(db, sql, name)]


def classifier(db: Connection, name: str, revision: int | None = None) -> ClassifierRevision:
    """By default the newest revision."""
    if not (known := classifier_revisions(db, name)):
        raise unknown("classifier", name, [each.id for each in classifier_revisions(db)])
    if revision is not None and not 1 <= revision <= len(known):
        raise InvalidInput(f"{name!r} has no revision {revision}")
    return known[(revision or 0) - 1]


def used_by(db: Connection, name: str, revision: int) -> list[str]:
    return [each.id for each in cyclotrons(db) if each.members.get(name) == revision]


def unknown(kind: str, name: str, known: Sequence[str]) -> InvalidInput:
    return InvalidInput(f"there is no {kind} {name[:100]!r}; {suggest(name, known) if known else 'create one first'}")


def diff(before: CyclotronDefinition, after: CyclotronDefinition) -> list[Change]:
    old, new = (
        each.model_dump(mode="json") | {"classifiers": {c.id: c.model_dump(mode="json") for c in each.classifiers}}
        for each in (before, after)
    )
    changes = list(_changes(old, new, ""))
    was, now = list(old["classifiers"]), list(new["classifiers"])
    if [name for name in was if name in now] != [name for name in now if name in was]:
        changes.append(Change(path="classifiers", kind="reordered", before=was, after=now))
    return changes


def _changes(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str) -> Iterator[Change]:
    for key in {**old, **new}:
        path, before, after = prefix + key, old.get(key), new.get(key)
        if key not in old or key not in new:
            yield Change(path=path, kind="added" if key in new else "removed", before=before, after=after)
        elif isinstance(before, dict) and isinstance(after, dict):
            yield from _changes(before, after, f"{path}.")
        elif before != after:
            yield Change(path=path, kind="changed", before=before, after=after)
