"""The one place that imports LiteLLM, which reads its settings on import, and its keys, prices and errors."""

from __future__ import annotations

import os
import warnings
from functools import cache
from typing import Any

from pydantic import SecretStr

from .errors import AttemptFailed, MissingExtra, ProviderBusy, ProviderDown, ProviderError
from .http_failures import http_failure, quoted
from .keys import ambient_keys, read_key

# LiteLLM downloads each of these, on import or at first need, unless it is told to use its own copy.
_BUNDLED = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
OFFLINE = {f"LITELLM_LOCAL_{name}": "True" for name in _BUNDLED} | {"LITELLM_MODE": "PRODUCTION"}
_CONNECT_ERRORS = {"ConnectError", "ConnectTimeout", "ClientConnectorError"}


@cache
def load_litellm() -> Any:
    """LiteLLM, set to download nothing, load no `.env` into the environment and print nothing. Takes seconds."""
    os.environ.update(OFFLINE)
    warnings.filterwarnings("ignore", "Items? .* on TypedDict class .* `ReadOnly` qualifier", UserWarning)
    try:
        import litellm
    except ImportError:
        raise MissingExtra.named("litellm", "A LiteLLM model") from None
    settings = {"telemetry": False, "suppress_debug_info": True, "disable_hf_tokenizer_download": True}
    for name, value in settings.items():
        setattr(litellm, name, value)
    return litellm


def litellm_key(model: str) -> SecretStr | None:
    """The model's key, such as ANTHROPIC_API_KEY, which LiteLLM would not find in `.env`. None if it needs none."""
    litellm = load_litellm()
    try:
        name = f"{litellm.get_llm_provider(model)[1].upper()}_API_KEY"
    except litellm.BadRequestError:
        raise ProviderDown(f"LiteLLM does not know {model!r}; write it as provider/model") from None
    key = read_key(name)
    if key is None and litellm.validate_environment(model)["missing_keys"] == [name]:
        raise ProviderDown(f"the model {model!r} needs a key; set {name} in the environment or in .env")
    return key


@cache
def litellm_prices(model: str) -> tuple[float | None, float | None]:
    """Dollars per million input and output tokens, at the dearest tier in LiteLLM's bundled list. None is unlisted."""
    listed = load_litellm().model_cost
    entry = listed.get(model) or listed.get(model.partition("/")[2], {})
    if model not in listed and entry.get("litellm_provider") != model.partition("/")[0]:
        return None, None

    def dearest(field: str) -> float | None:
        tiers = [price for name, price in entry.items() if name == field or name.startswith(f"{field}_above")]
        return float(max(tiers)) * 1e6 if tiers else None

    return dearest("input_cost_per_token"), dearest("output_cost_per_token")


def litellm_failure(source: str, error: Exception) -> ProviderError:
    """What a LiteLLM exception means. Its own status may be made up, so the causes behind it are asked first."""
    causes: list[BaseException] = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    if _CONNECT_ERRORS & {type(cause).__name__ for cause in causes}:
        return ProviderBusy(f"cannot connect to {source}")
    secrets = ambient_keys()
    for cause in reversed(causes):
        response: Any = getattr(cause, "response", None)
        if getattr(response, "status_code", 0) >= 300 and getattr(response, "is_closed", False) and response.content:
            return http_failure(source, response.status_code, response.content, response.headers, secrets)
    if isinstance(status := getattr(error, "status_code", None), int) and 400 <= status < 500 and status != 408:
        return http_failure(source, status, str(error), getattr(error, "litellm_response_headers", None), secrets)
    return AttemptFailed(f"{source} gave no answer ({quoted(str(error), secrets)})")
