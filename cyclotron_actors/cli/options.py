"""The options that several commands have, and those that every command which can pay has."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..domain.errors import InvalidInput

if TYPE_CHECKING:
    from ..client.workspace import WorkspaceOptions
    from ..domain.definition import CyclotronDefinition
    from ..runtime import RuntimeName

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
COUNT = click.IntRange(min=0)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
runtime_option = click.option(
    "--runtime", type=click.Choice(["ray", "inline"]), default="ray", help="Ray actors, or all in this process."
)
address_option = click.option("--address", help="An existing Ray cluster.")
cache_option = click.option("--cache", type=FOLDER, help="Share answers between workspaces through this folder.")
store_option = click.option("--store", type=FOLDER, required=True, help="The cyclotron's folder.")
workspace_option = click.option(
    "--workspace", type=FOLDER, default="var/workspace", show_default=True, help="The workspace's folder."
)
confirm_option = click.option(
    "--confirm-live", is_flag=True, help="Allow a provider or optimizer that is reached over HTTP."
)
_SHARED = [
    json_option,
    runtime_option,
    address_option,
    cache_option,
    click.option("--retry-failed", is_flag=True, help="Repeat attempts that failed and may have been billed."),
    click.option("--dry-run", is_flag=True, help="Print the requests and cost, and make no call."),
    confirm_option,
    click.option("--max-requests", type=COUNT, help="New decision requests allowed in this invocation."),
    click.option("--max-optimizer-calls", type=COUNT, help="New optimizer calls allowed in this invocation."),
    click.option("--max-dollars", type=click.FloatRange(min=0), help="New spending allowed in this invocation."),
]


@dataclass(frozen=True, slots=True)
class Shared:
    as_json: bool
    runtime: RuntimeName
    address: str | None
    cache: Path | None
    retry_failed: bool
    dry_run: bool
    confirm_live: bool
    max_requests: int | None
    max_optimizer_calls: int | None
    max_dollars: float | None

    def authorized(self, definitions: Iterable[CyclotronDefinition], learns: bool = True) -> WorkspaceOptions:
        """The options for a workspace, once it is clear that the user has allowed what these definitions may spend."""
        from ..providers.factory import build_provider

        for definition in definitions:
            if build_provider(definition.model).capabilities.live:
                self._require(f"the {definition.model.provider} provider", "--max-requests", self.max_requests)
            if learns and definition.learning.enabled and definition.optimizer.uses_llm:
                self._require("the optimizer", "--max-optimizer-calls", self.max_optimizer_calls)
        return {
            "runtime": self.runtime,
            "address": self.address,
            "cache": self.cache,
            "retry_failed": self.retry_failed,
            "max_requests": self.max_requests,
            "max_optimizer_calls": self.max_optimizer_calls,
            "max_dollars": self.max_dollars,
        }

    def _require(self, what: str, option: str, limit: int | None) -> None:
        if not self.confirm_live or (limit is None and self.max_dollars is None):
            raise InvalidInput(
                f"{what} is reached over HTTP and may cost money; add --confirm-live with {option} N "
                "or --max-dollars X (--dry-run shows what is needed)"
            )


def shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and passes them as one argument, `shared`."""

    @wraps(command)
    def with_shared(**given: Any) -> None:
        command(shared=Shared(**{field.name: given.pop(field.name) for field in fields(Shared)}), **given)

    decorated: Callable[..., None] = with_shared
    for option in reversed(_SHARED):
        decorated = option(decorated)
    return decorated
