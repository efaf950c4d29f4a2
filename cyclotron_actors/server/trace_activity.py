"""What a cyclotron is learning now, and what it learned last."""

from __future__ import annotations

from ..domain.events import Event, parse_events
from ..domain.learning_events import JobKind
from ..domain.record import Record
from ..store.store import EVENT_JSON, Store

RECENT = 30
_NOTABLE = """'job_stopped', 'refit', 'stage_finished', 'idea_judged', 'promoted', 'dropped', 'restored', 'redefined',
              'review_rate', 'model_changed'"""


class Working(Record):
    """A job that has started and has not taken effect."""

    classifier: str
    kind: JobKind
    reason: str
    stopped: bool
    """It has paused or failed, and then `reason` says why."""


class Activity(Record):
    jobs: list[Working]
    events: list[Event]
    """The latest outcomes, newest first."""


async def read_activity(store: Store) -> Activity:
    rare = "SELECT seq FROM events INDEXED BY rare_events WHERE type NOT IN ('decision', 'review')"
    jobs = f"""
        SELECT json_object('classifier', j.classifier, 'kind', j.kind, 'stopped', e.type = 'job_stopped',
                           'reason', json_extract(e.body, '$.reason')) AS body
        FROM jobs j CROSS JOIN events e ON e.seq = (
            {rare} AND type IN ('job_started', 'job_stopped') AND events.classifier = j.classifier
            AND json_extract(events.body, '$.kind') = j.kind ORDER BY seq DESC)"""
    newest = f"{rare} AND type IN ({_NOTABLE}) ORDER BY seq DESC LIMIT {RECENT}"
    events = f"SELECT {EVENT_JSON} AS body FROM events WHERE seq IN ({newest}) ORDER BY seq DESC"
    return Activity(jobs=await store.database.json(jobs), events=parse_events(await store.database.json_text(events)))
