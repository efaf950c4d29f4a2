"""Actors as Ray processes. Import it only after `ensure_ray`, or in a worker."""

from __future__ import annotations

import asyncio
import importlib
import pickle
import time
from contextlib import suppress
from typing import Any, NamedTuple

import ray
from ray import cloudpickle
from ray.exceptions import RayActorError, RayError, RayTaskError

from ..domain.cluster import ActorStatus, NodeStatus
from ..domain.errors import CyclotronError, InvalidInput, Unavailable
from ..domain.memory import collect_rarely
from . import ray_state
from .base import NODE_ID, Handle, Lifetime, Runtime, Selector, Spec, call_by_name
from .ray_metrics import publish
from .ray_start import PRELOADED, SPARE_PROCESSES, is_private, restore_home
from .ray_state import NAMESPACE

RECOVERY_SECONDS = 45
"""With its default settings, Ray takes about 20 s to notice that a node has died."""
CHECK_SECONDS = 1
CLOSE_SECONDS = 120
"""After this a stuck actor is killed, which loses nothing that it had acknowledged."""


class _Raised(NamedTuple):
    """Our errors travel as values, so that they arrive as themselves and without a traceback in their text."""

    error: CyclotronError


class Host:
    """The Ray actor around any of ours. After a crash Ray builds it again, and the object reloads its state."""

    def __init__(self, name: str, recipe: bytes) -> None:
        restore_home()
        collect_rarely()
        self._name, self._lifetime = name, Lifetime(lambda: _build(recipe))
        self._publishing: asyncio.Task[None] | None = None

    async def call(self, method: str, arguments: tuple[object, ...]) -> Any:
        self._publishing = self._publishing or asyncio.create_task(publish(self._name, self._lifetime))
        try:
            return await self._lifetime.call(method, arguments)
        except CyclotronError as error:
            return _Raised(error)

    async def report(self) -> dict[str, Any]:
        return await self._lifetime.report()


def _build(recipe: bytes) -> Any:
    try:
        kind, arguments = pickle.loads(recipe)
    except (ImportError, AttributeError) as error:
        raise InvalidInput(f"an actor cannot load your object ({error}); make its module importable there") from None
    return kind(*arguments)


_HOST: dict[str, Any] = {"num_cpus": 0, "max_restarts": -1, "max_concurrency": 100_000, "enable_task_events": False}
_RemoteHost: Any = ray.remote(scheduling_strategy="SPREAD", **_HOST)(Host)
_remote_call: Any = ray.remote(num_cpus=1, max_retries=5)(call_by_name)


async def _run_task(function: str, *arguments: object) -> Any:
    return await _remote_call.remote(function, *arguments)


def _warm_up() -> None:
    """Ray gives a new actor the process of a task that has ended, if it has one."""
    for module in PRELOADED:
        importlib.import_module(module)
    # Long enough for the other tasks to ask for processes of their own.
    time.sleep(0.05)


async def _while_up(reference: Any, node: Selector | None, name: str) -> Any:
    """Ray would let a call wait for ever for a node that has gone."""
    future = asyncio.wrap_future(reference.future())
    try:
        while not (await asyncio.wait([future], timeout=CHECK_SECONDS))[0]:
            await ray_state.require_node(node, name)
        return future.result()
    finally:
        future.add_done_callback(lambda _: future.cancelled() or future.exception())


class _RayHandle(Handle):
    def __init__(self, name: str, spec: Spec[Any] | None, node: Selector | None) -> None:
        self._name, self._spec, self._node = name, spec, node
        self._actor: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _RayHandle, (self._name, self._spec, self._node)

    def _resolve(self) -> Any:
        if not (spec := self._spec):
            return ray.get_actor(self._name, namespace=NAMESPACE)
        try:
            recipe = cloudpickle.dumps((spec.kind, spec.arguments))  # type: ignore[no-untyped-call]
        except (pickle.PicklingError, TypeError) as error:
            fix = 'create its connections and locks on first use, or pass runtime="inline"'
            raise InvalidInput(f"your object cannot be copied to an actor ({error}); {fix}") from None
        return _RemoteHost.options(
            name=self._name,
            namespace=NAMESPACE,
            get_if_exists=True,
            lifetime="detached" if spec.detached else None,
            label_selector=dict(spec.node or {}),
            max_task_retries=5 if spec.repeatable else 0,
        ).remote(self._name, recipe)

    async def _call(self, method: str, arguments: tuple[object, ...]) -> Any:
        deadline = None
        while True:
            try:
                self._actor = self._actor or self._resolve()
                result = await _while_up(self._actor.call.remote(method, arguments), self._node, self._name)
            except RayTaskError:
                raise
            except (RayError, ValueError) as error:
                deadline = deadline or time.monotonic() + RECOVERY_SECONDS
                self._actor = None
                gone = self._spec is None and not isinstance(error, RayActorError)
                if gone or time.monotonic() > deadline or (self._spec and not self._spec.repeatable):
                    raise Unavailable(f"the actor {self._name} is down ({type(error).__name__})") from None
                await asyncio.sleep(0.05)
                await ray_state.require_node(self._node, self._name)
                continue
            if isinstance(result, _Raised):
                raise result.error
            return result


class RayRuntime(Runtime):
    def __init__(self) -> None:
        super().__init__()
        self.run_task = _run_task
        self.cores = int(ray.cluster_resources().get("CPU", 1))
        self.here = {NODE_ID: ray.get_runtime_context().get_node_id()}
        self.shared = not is_private()
        self._handles: dict[str, _RayHandle] = {}

    async def nodes(self) -> list[NodeStatus]:
        return await ray_state.nodes()

    async def actors(self, deadline: float) -> list[ActorStatus]:
        return await ray_state.actors(deadline)

    async def exists(self, name: str) -> bool:
        return await ray_state.named(name) is not None

    async def run_on(self, node: Selector | None, function: str) -> Any:
        task = _remote_call.options(num_cpus=0, label_selector=dict(node or {})).remote(function)
        return await _while_up(task, node, function)

    async def prestart(self) -> None:
        tasks = [_remote_call.options(num_cpus=0).remote(f"{__name__}:_warm_up") for _ in range(SPARE_PROCESSES)]
        with suppress(RayError):
            await asyncio.gather(*tasks)

    def _handle(self, name: str, spec: Spec[Any] | None, node: Selector | None) -> Handle:
        # An actor lives as long as its creator holds a handle, so one is kept until the actor is removed.
        return self._handles.setdefault(name, _RayHandle(name, spec, node)) if spec else _RayHandle(name, None, node)

    async def _remove(self, name: str) -> None:
        held = self._handles.pop(name)
        if actor := await ray_state.named(name):
            try:
                await ray_state.require_node(held._node, name)
                with suppress(TimeoutError):
                    await asyncio.wait_for(_RayHandle(name, None, held._node).close(), CLOSE_SECONDS)
            finally:
                await ray_state.ask_head(lambda: ray.kill(actor))
