"""From a config's `[model]` table to a provider."""

from __future__ import annotations

from dataclasses import replace

from ..domain.model_settings import ModelSettings
from .base import Provider

_OVERRIDES = {"concurrency", "requests_per_second", "independent_questions", "max_labels"}


def build_provider(settings: ModelSettings) -> Provider:
    """Cheap: only the chosen provider is imported, and no key is read, connection opened or model loaded."""
    provider = _choose(settings)
    provider.capabilities = replace(provider.capabilities, **settings.model_dump(include=_OVERRIDES, exclude_none=True))
    return provider


def _choose(settings: ModelSettings) -> Provider:
    match settings.provider:
        case "local":
            from .local import LocalProvider

            return LocalProvider(settings.name)
        case "simulated":
            from .simulated import SimulatedProvider

            return SimulatedProvider(settings)
        case "laya":
            from .laya import LayaPackage, LayaServer

            return LayaServer(settings) if settings.base_url else LayaPackage(settings)
        case "chat":
            from .chat import ChatEndpoint, LiteLLMChat

            return ChatEndpoint(settings) if settings.base_url else LiteLLMChat(settings)
        case "jev" | "kev" | "systemone":
            from .systemone import PROFILES, SystemOneProvider

            return SystemOneProvider(settings, PROFILES[settings.provider])
