"""The model host: it holds a loaded in-process model, so that its computing never blocks a coordinator."""

from __future__ import annotations

import asyncio
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from ..domain.errors import ProviderError
from ..domain.items import Values, text_of
from ..domain.questions import Question, Reply
from ..providers.base import BlockingProvider
from ..providers.local import LocalProvider
from .batcher import Batcher

Request = tuple[Values, Sequence[Question]]


class ModelHost:
    def __init__(self, provider: BlockingProvider) -> None:
        self._provider = provider
        self._thread = ThreadPoolExecutor(1)

    async def close(self) -> None:
        self._thread.shutdown(wait=False)

    async def answer(self, requests: list[Request]) -> list[Reply | Exception]:
        return await asyncio.get_running_loop().run_in_executor(self._thread, lambda: [*map(self._answer, requests)])

    async def embed(self, texts: Sequence[str]) -> NDArray[np.float16]:
        assert isinstance(self._provider, LocalProvider)
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._provider.encoder.embed, texts)

    def _answer(self, request: Request) -> Reply | Exception:
        try:
            return self._provider.answer(*request)
        except ProviderError as error:
            return error


class HostPool:
    """An item always goes to the same host, which remembers its embedding from answering it."""

    def __init__(self, hosts: Sequence[ModelHost]) -> None:
        self._hosts = hosts
        self._batchers = [Batcher(host.answer) for host in hosts]

    def ask(self, state: Values, questions: Sequence[Question]) -> asyncio.Future[Reply]:
        return self._batchers[self._home(text_of(state))]((state, questions))

    async def embed(self, texts: Sequence[str]) -> NDArray[np.float16]:
        groups: dict[int, list[int]] = {}
        for index, text in enumerate(texts):
            groups.setdefault(self._home(text), []).append(index)
        parts = await asyncio.gather(*(self._hosts[h].embed([texts[i] for i in group]) for h, group in groups.items()))
        return np.concatenate(parts)[np.argsort(np.concatenate(list(groups.values())))]

    def _home(self, text: str) -> int:
        return zlib.crc32(text.encode()) % len(self._hosts)
