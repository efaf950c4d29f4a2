"""Classifiers that learn a reviewer's judgement from labels and explanations.

Names are imported on first use, so that the command line and each actor load only what they need.
"""

from __future__ import annotations

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # type: ignore[no-untyped-call]
