"""Reads of what never changes, made once for the jobs that several classifiers start at the same moment."""

from __future__ import annotations

from functools import partial

from async_lru import alru_cache

from .store import Store


class SharedReads:
    """As the store's own methods, given tuples. Callers must leave the results as they are."""

    def __init__(self, store: Store) -> None:
        briefly = alru_cache(maxsize=4, ttl=2)
        self.decisions_at = briefly(partial(store.decisions_at, with_event=False))
        """Their `awaiting` may be out of date."""
        self.contents = briefly(store.contents)
        self.answers = briefly(store.answers)
        """Only up to a given `last` answer."""
        self.embeddings = briefly(store.embeddings)
