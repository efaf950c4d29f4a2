"""Actors as Ray processes. Import it only after `ensure_ray`, or in a worker."""

from __future__ import annotations

import asyncio
import pickle
import time
from contextlib import suppress
from typing import Any, NamedTuple

import ray
from ray import cloudpickle
from ray.exceptions import ActorDiedError, RayActorError, RayError, RayTaskError

from ..domain.errors import CyclotronError, InvalidInput, Unavailable
from ..domain.memory import collect_rarely
from .base import Handle, Lifetime, Runtime, Spec, call_by_name
from .ray_start import restore_home

NAMESPACE = "cyclotron"
RECOVERY_SECONDS = 20


class _Raised(NamedTuple):
    """Our errors travel as values, so that they arrive as themselves and without a traceback in their text."""

    error: CyclotronError


class Host:
    """The Ray actor around any of ours. After a crash Ray builds it again, and the object reloads its state."""

    def __init__(self, recipe: bytes) -> None:
        restore_home()
        collect_rarely()
        self._lifetime = Lifetime(lambda: _build(recipe))

    async def call(self, method: str, arguments: tuple[object, ...]) -> Any:
        try:
            return await self._lifetime.call(method, arguments)
        except CyclotronError as error:
            return _Raised(error)


def _build(recipe: bytes) -> Any:
    try:
        kind, arguments = pickle.loads(recipe)
    except (ImportError, AttributeError) as error:
        raise InvalidInput(f"an actor cannot load your object ({error}); make its module importable there") from None
    return kind(*arguments)


_HOST: dict[str, Any] = {"num_cpus": 0, "max_restarts": -1, "max_concurrency": 100_000, "enable_task_events": False}
_RemoteHost: Any = ray.remote(**_HOST)(Host)
_remote_call: Any = ray.remote(num_cpus=1, max_retries=5)(call_by_name)


async def _run_task(function: str, *arguments: object) -> Any:
    return await _remote_call.remote(function, *arguments)


class _RayHandle(Handle):
    def __init__(self, name: str, spec: Spec[Any] | None) -> None:
        self._name, self._spec = name, spec
        self._actor: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _RayHandle, (self._name, self._spec)

    def _resolve(self) -> Any:
        if not (spec := self._spec):
            return ray.get_actor(self._name, namespace=NAMESPACE)
        try:
            recipe = cloudpickle.dumps((spec.kind, spec.arguments))  # type: ignore[no-untyped-call]
        except (pickle.PicklingError, TypeError) as error:
            fix = 'create its connections and locks on first use, or pass runtime="inline"'
            raise InvalidInput(f"your object cannot be copied to an actor ({error}); {fix}") from None
        options = {"label_selector": dict(spec.node or {}), "max_task_retries": 5 if spec.repeatable else 0}
        return _RemoteHost.options(name=self._name, namespace=NAMESPACE, get_if_exists=True, **options).remote(recipe)

    async def _call(self, method: str, arguments: tuple[object, ...]) -> Any:
        deadline = None
        while True:
            try:
                self._actor = self._actor or self._resolve()
                result = await self._actor.call.remote(method, arguments)
            except RayTaskError:
                raise
            except (RayError, ValueError) as error:
                deadline = deadline or time.monotonic() + RECOVERY_SECONDS
                self._actor = None
                gone = self._spec is None and not isinstance(error, RayActorError)
                if gone or time.monotonic() > deadline or (self._spec and not self._spec.repeatable):
                    raise Unavailable(f"the actor {self._name} is down ({type(error).__name__})") from None
                await asyncio.sleep(0.05)
                continue
            if isinstance(result, _Raised):
                raise result.error
            return result


class RayRuntime(Runtime):
    def __init__(self) -> None:
        super().__init__()
        self.run_task = _run_task
        self.cores = int(ray.cluster_resources().get("CPU", 1))
        self.here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        self._handles: dict[str, _RayHandle] = {}

    def _handle(self, name: str, spec: Spec[Any] | None) -> Handle:
        # An actor lives as long as its creator holds a handle, so one is kept until the actor is removed.
        return self._handles.setdefault(name, _RayHandle(name, spec)) if spec else _RayHandle(name, None)

    async def _remove(self, name: str) -> None:
        held = self._handles.pop(name, None)
        with suppress(ValueError, ActorDiedError):
            actor = ray.get_actor(name, namespace=NAMESPACE)
            try:
                await _RayHandle(name, None).close()
            finally:
                ray.kill(actor)
        del held
