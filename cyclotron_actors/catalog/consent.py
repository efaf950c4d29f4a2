"""What a workspace's callers may make it do. Keys and files belong to its operator, and callers have neither."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pydantic.alias_generators import to_camel

from ..domain.budget import Limits
from ..domain.definition import CyclotronDefinition
from ..domain.errors import InvalidInput
from ..providers.factory import build_provider
from .runs import Authority


class NotAllowed(InvalidInput):
    """The operator or the caller has not consented to this."""


@dataclass(frozen=True, slots=True)
class Consent:
    """The operator's."""

    live: bool = False
    limits: Limits = field(default_factory=Limits)
    """New attempts allowed from now on, over all runs."""
    configs: Sequence[CyclotronDefinition] = ()
    """Their addresses, models and prices may be used by any definition."""

    def check(self, definition: CyclotronDefinition, authority: Authority, learns: bool = True) -> None:
        self.check_endpoints(definition, learns)
        if build_provider(definition.model).capabilities.live:
            self._check_paid(f"the {definition.model.provider} provider", "max_requests", authority)
        if learns and definition.learning.enabled and definition.optimizer.uses_llm:
            self._check_paid("the optimizer", "max_optimizer_calls", authority)

    def check_endpoints(self, definition: CyclotronDefinition, learns: bool) -> None:
        allowed = {endpoint for config in self.configs for endpoint in _endpoints(config, True)}
        for table, *_ in set(_endpoints(definition, learns)) - allowed:
            raise NotAllowed(
                f"the address, model or prices under [{table}] are not among those that this server was started with; "
                "its operator can allow them by giving a config that has them to `cyclotron serve`"
            )

    def _check_paid(self, what: str, ceiling: str, authority: Authority) -> None:
        def bounded(limits: Limits) -> bool:
            return getattr(limits, ceiling) is not None or limits.max_dollars is not None

        if not (self.live and bounded(self.limits)):
            options = f"--confirm-live with --{ceiling.replace('_', '-')} or --max-dollars"
            raise NotAllowed(f"{what} may cost money; the server's operator must start it with {options}")
        if not (authority.confirm_live and bounded(authority)):
            fix = f"give an authority with confirmLive, and {to_camel(ceiling)} or maxDollars"
            raise NotAllowed(f"{what} may cost money; {fix}")


def _endpoints(definition: CyclotronDefinition, learns: bool) -> Iterator[tuple[object, ...]]:
    """The settings that could send a key elsewhere, open a file, or slip under the operator's dollar ceiling.

    An in-process model's name may be a path, and a name for LiteLLM may hold an address.
    """
    model, optimizer = definition.model, definition.optimizer
    names_a_place = model.provider in ("local", "laya", "chat") and not model.base_url
    for table, kind, settings, name in (
        ("model", model.provider, model, model.name if names_a_place else None),
        ("optimizer", optimizer.transport, optimizer, optimizer.model if optimizer.transport == "litellm" else None),
    )[: 1 + learns]:
        prices = (settings.input_price, settings.output_price)
        if kind != "simulated" and (settings.base_url or name):
            yield table, kind, settings.base_url, name
        if kind != "simulated" and prices != (None, None):
            yield table, kind, settings.base_url, model.name if settings is model else optimizer.model, *prices
