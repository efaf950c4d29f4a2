"""Every error that a caller is expected to handle. Each takes one message, so it crosses actors unchanged."""

from __future__ import annotations


class CyclotronError(Exception):
    """Base class. The message is written for the user and never holds a key."""


class InvalidInput(CyclotronError, ValueError):
    """A config, data file or argument is wrong. Nothing was changed."""


class MissingExtra(InvalidInput):
    """The feature needs an optional dependency; the message names the extra."""

    @classmethod
    def named(cls, extra: str, feature: str) -> MissingExtra:
        return cls(f"{feature} needs the '{extra}' extra. In a clone of the project, run: pip install '.[{extra}]'")


class Conflict(InvalidInput):
    """A command id was used for something else, or the label being corrected has changed meanwhile."""


class StoreLocked(CyclotronError):
    """Another writer holds this store or cache."""


class StorageError(CyclotronError):
    """The disk is full or a file is damaged. What was acknowledged before is unharmed."""


class Unavailable(CyclotronError):
    """An actor or its node is down and did not come back in time."""


class Paused(CyclotronError):
    """Work stopped for a reason that passes. All that was paid for is kept, and the same call resumes."""


class CeilingReached(Paused):
    """A budget of requests, optimizer calls or dollars is spent."""


class CacheMiss(Paused):
    """`cache_only` is set, and the answer is not in the cache."""


class ProviderError(CyclotronError):
    """A request to a decision model or optimizer gave no answer. The subclass says what may follow."""


class ProviderBusy(ProviderError):
    """Certainly unanswered and unbilled (429, 529, a failed connect), so it is retried with back-off."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class RequestRejected(ProviderError):
    """The provider will never answer this request (too long, blocked, malformed). Other items can go on."""


class AttemptFailed(ProviderError, Paused):
    """The attempt may have been billed (timeout, 5xx, a bad reply, a crash), so only `retry_failed` repeats it."""


class ProviderDown(ProviderError, Paused):
    """No request can succeed for now (wrong key, no credit, unknown model, an outage), so work stops."""
