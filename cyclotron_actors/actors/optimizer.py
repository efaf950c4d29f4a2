"""The optimizer actor: it holds the LLM client, so that no wheel or coordinator has to import one."""

from __future__ import annotations

from ..optimizer.transports import Completion, Messages, Transport


class Optimizer:
    """Makes one attempt per call. The caller has already asked the cache and reserved the budget."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def complete(self, messages: Messages) -> Completion:
        return await self._transport.complete(messages)

    async def close(self) -> None:
        await self._transport.close()
