"""`cyclotron-status/v1`: one classifier at one moment. Times may be given as epoch seconds."""

from __future__ import annotations

from typing import Literal

from pydantic import AwareDatetime, ConfigDict, Field
from pydantic.alias_generators import to_camel

from .record import Record, Share

ReviewStateName = Literal["full", "onboarding", "tapering", "steady", "raised", "manual"]


class StatusRecord(Record):
    """Attributes are snake_case. JSON is camelCase, and always has every field."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        json_schema_serialization_defaults_required=True,
    )


class Identity(StatusRecord):
    """Which classifier this is, and what serves."""

    id: str
    classifier: str
    version: int = Field(ge=1)
    refits: int = Field(ge=0, description="Refits of the head within this version.")
    fingerprint: str
    serving: str = Field(description="Whether the raw answer or a head gives the label, in a sentence.")


class Unreviewed(StatusRecord):
    """The accuracy of all decisions so far that nobody reviewed on request, with a 95% interval."""

    estimate: Share
    low: Share
    high: Share
    decisions: int


class Alignment(StatusRecord):
    """Agreement with the latest reviews that the cyclotron asked for, weighted by propensity."""

    window: int
    labels: int
    accuracy: Share | None = None
    precision: Share | None = None
    recall: Share | None = None
    positive_label: str | None = Field(default=None, description="Several are joined with commas.")
    measured_on: str
    unreviewed: Unreviewed | None = None


class CurvePoint(StatusRecord):
    """The reviews in one band of confidence."""

    bin: Share = Field(description="The band's lower edge.")
    count: int
    confidence: Share
    accuracy: Share


class Calibration(StatusRecord):
    """How confidence compares with accuracy, on the same reviews as the alignment."""

    says_sure: Share | None = Field(default=None, description="Mean confidence.")
    is_right: Share | None = None
    gap_points: float | None = Field(default=None, ge=0, le=100, description="The distance between the two.")
    curve: tuple[CurvePoint, ...] = ()


class Override(StatusRecord):
    """A review rate that a person set."""

    rate: Share
    expires_at: AwareDatetime | None = None
    set_by: str
    set_at: AwareDatetime


class ReviewRate(StatusRecord):
    """How much is being reviewed, why, and what comes next."""

    state: ReviewStateName
    rate: Share = Field(description="The share of confident decisions that is reviewed.")
    reason: str
    audit_floor: Share | None = None
    confidence_threshold: Share | None = None
    override: Override | None = None
    next_check_after_decisions: int | None = None
    next_step: str | None = None
    expected_reviews_per_week: float | None = None


class LastChange(StatusRecord):
    """The latest thing that was learned, dropped or redefined."""

    kind: Literal["promoted", "refit", "dropped", "definition"]
    from_version: int | None = None
    to_version: int
    at: AwareDatetime | None = None
    summary: str
    labels: int | None = None


class Pending(StatusRecord):
    """Work that is waiting."""

    decisions_awaiting_review: int
    stale_since: AwareDatetime | None = None


class Status(StatusRecord):
    """One classifier at one moment."""

    # Pydantic's base class has a method named `schema`.
    schema_id: Literal["cyclotron-status/v1"] = Field(default="cyclotron-status/v1", alias="schema")
    as_of: AwareDatetime
    cyclotron: Identity
    alignment: Alignment
    calibration: Calibration
    review_rate: ReviewRate
    last_change: LastChange | None = None
    pending: Pending
