"""The one place that imports LiteLLM, which reads its settings while it is being imported."""

from __future__ import annotations

import os
from functools import cache
from typing import Any

from .errors import MissingExtra


@cache
def load_litellm() -> Any:
    """LiteLLM, set to fetch no price list, load no `.env` into the environment and print nothing. Takes seconds."""
    os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MODE="PRODUCTION")
    try:
        import litellm
    except ImportError:
        raise MissingExtra.named("litellm", "A LiteLLM model") from None
    settings = {"telemetry": False, "suppress_debug_info": True, "disable_hf_tokenizer_download": True}
    for name, value in settings.items():
        setattr(litellm, name, value)
    return litellm
