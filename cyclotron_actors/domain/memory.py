"""Memory settings for the processes that are ours alone: actors and the command line."""

import gc


def collect_rarely() -> None:
    """Thousands of items are in flight at once, and by default Python would scan them all many times a second."""
    gc.freeze()
    gc.set_threshold(100_000, 20, 20)
