"""Starts a private Ray on loopback, or joins an existing cluster. Nothing here imports Ray before its settings."""

from __future__ import annotations

import atexit
import logging
import os
import secrets
import shutil
import socket
import sys
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import Mock, patch

from ..domain.errors import InvalidInput, Unavailable
from .local_nodes import LocalNode, new_scratch, only_address, running_nodes

REAL_HOME = "CYCLOTRON_REAL_HOME"
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    # Under `uv run`, Ray would upload the working directory, with its keys and stores.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Callers wait for these workers, and by default they would yield to every other process on the machine.
    "RAY_worker_niceness": "0",
}
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""Otherwise Ray listens on the routable address, which it finds by opening a socket to a public one."""
STARTED = "started"
"""In place of an address: the Ray in use, else that of RAY_ADDRESS, else the one from `cyclotron cluster start`."""
OBJECT_STORE_BYTES = 512 * 2**20
SPARE_PROCESSES = 3
"""Enough to wake a cyclotron with two classifiers."""
PRELOADED = [f"{__package__}.on_ray", f"{__package__}.assembly"]

_UNNEEDED: dict[str, Any] = dict.fromkeys(("start_monitor", "start_log_monitor", "start_api_server"), Mock())
"""The autoscaler, log forwarding and usage reporting. `ray.init` has no option against their three processes, which
take over a second to start and another to stop."""

_lock = threading.Lock()
_address: str | None = None
_private = False


def ensure_ray(address: str | None) -> None:
    """Blocks until this process is connected. A local Ray lasts until the process ends, or `stop_ray`."""
    global _address, _private
    with _lock:
        if "ray" in sys.modules and sys.modules["ray"].is_initialized():
            if address not in (None, "auto", STARTED, _address, sys.modules["ray"].get_runtime_context().gcs_address):
                raise InvalidInput(f"this process already uses another Ray; connect to {address} before anything else")
            return
        if address == STARTED:
            address = os.environ.get("RAY_ADDRESS") or only_address("head")
        started: Future[None] = Future()
        threading.Thread(target=_host, args=(address, started), name="cyclotron-ray", daemon=True).start()
        started.result()
        _address, _private = address, address is None


def is_private() -> bool:
    """Whether this process started the Ray that it uses, for itself alone."""
    return _private


def stop_ray() -> None:
    if "ray" in sys.modules:
        sys.modules["ray"].shutdown()


def _host(address: str | None, started: Future[None]) -> None:
    try:
        _join(address) if address else _start_local()
    except InvalidInput as error:
        started.set_exception(error)
    except BaseException as error:
        where = f"reach the Ray cluster at {address}; check the address and RAY_AUTH_TOKEN" if address else "start Ray"
        started.set_exception(Unavailable(f"could not {where} ({str(error).strip()[:300]})"))
    else:
        started.set_result(None)
        # Linux kills Ray's processes when the thread that started them ends, so this one never does.
        threading.Event().wait()


def _join(address: str) -> None:
    os.environ |= QUIET
    if address.startswith(("127.", "localhost:", "[::1]")):
        use_loopback()
    if known := running_nodes(address):
        os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": known[0].token}
    if "://" in address:
        raise InvalidInput(
            "Ray Client is not supported; run the driver on a node of the cluster, as `ray job submit` does"
        )
    if address != "auto":
        # Ray would try a wrong address for minutes.
        host, _, port = address.rpartition(":")
        if not (host and port.isdecimal()):
            raise InvalidInput(f'{address!r} is not the address of a Ray cluster; write HOST:PORT, or "auto"')
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    _init(address=address)


def _start_local() -> None:
    os.environ |= QUIET | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    use_loopback()
    import ray
    from ray._private.node import Node

    folder = new_scratch()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    atexit.register(stop_ray)
    with (
        environment(private_home(folder) | {"PYTHONPATH": os.pathsep.join(os.path.abspath(p) for p in sys.path)}),
        patch.multiple(Node, create=True, **_UNNEEDED),
    ):
        _init(
            address="local",
            include_dashboard=False,
            num_cpus=usable_cores(),
            object_store_memory=OBJECT_STORE_BYTES,
            _temp_dir=str(folder),
        )
    address = ray.get_runtime_context().gcs_address
    LocalNode(kind="private", address=address, token=os.environ["RAY_AUTH_TOKEN"], scratch=str(folder)).leave_note()


def _init(**options: Any) -> None:
    import ray._private.worker as worker

    def log(data: dict[str, Any], ignore_prefix: bool) -> None:
        logging.getLogger("cyclotron_actors").info("Ray: %s", *data["lines"][:1])

    # Whatever its settings, Ray prints its warnings to standard output, which is for our results.
    worker.print_to_stdstream = log
    worker.init(log_to_driver=False, logging_level=logging.ERROR, **options)


def usable_cores() -> int:
    """Ray counts a container's quota, but not the cores that this process is confined to."""
    from ray._private.utils import get_num_cpus

    cores = int(get_num_cpus(override_docker_cpu_warning=True))
    return max(1, min(cores, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else cores)


def use_loopback() -> None:
    os.environ |= LOOPBACK
    import ray._private.ray_constants as constants

    # Ray reads the variable on import, and the application may have imported it already.
    constants.ENABLE_RAY_CLUSTER = False


def private_home(folder: Path) -> dict[str, str]:
    """Variables for Ray's own processes. Without this file in their home, they query cloud metadata addresses."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    return {"HOME": str(folder), REAL_HOME: str(Path.home())}


def restore_home() -> None:
    """In a worker, so that models are found where the user's other programs keep them."""
    if REAL_HOME in os.environ:
        os.environ["HOME"] = os.environ[REAL_HOME]


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ |= variables
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})
