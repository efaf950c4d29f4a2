"""Runs one node of a loopback cluster in the background. Ray's processes are the keeper's children, and end with it."""

from __future__ import annotations

import asyncio
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import orjson
import psutil

from ..actors.steward import FOLDER_VARIABLE
from ..domain.errors import CyclotronError, InvalidInput, MissingExtra, Unavailable
from ..store.database import storage_errors
from . import connect
from .base import HOME_LABEL
from .local_nodes import LocalNode, clear_dead_nodes, new_scratch, read_note, running_nodes
from .ray_start import LOOPBACK, OBJECT_STORE_BYTES, PRELOADED, QUIET, SPARE_PROCESSES, private_home, usable_cores
from .standing import standing_registry

START_SECONDS = 120
STOP_SECONDS = 15
_HEAD_CONFIG: dict[str, Any] = {
    # Notice a dead node in about 5 s, and not 20. A node that is only slow has 10 s for each check.
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 1000,
    # Every sleep leaves dead actors behind, and a status has to read them all.
    "maximum_gcs_destroyed_actor_cached_count": 500,
    "preload_python_modules": PRELOADED,
}


def start_node(
    workspace: Path,
    name: str,
    *,
    join: str | None = None,
    port: int = 0,
    metrics_port: int = 0,
    cores: int | None = None,
) -> LocalNode:
    """A head, or with `join` a worker of that local cluster. It has this process's environment and directory."""
    if not re.fullmatch(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", name, re.ASCII):
        raise InvalidInput("a node's name has up to 63 letters and digits, and may have '_', '-' or '.' between them")
    if metrics_port and not find_spec("prometheus_client"):
        raise MissingExtra.named("metrics", "a metrics port")
    workspace, peers = workspace.resolve(), running_nodes(join) if join else []
    if join and not any(peer.kind == "head" for peer in peers):
        raise InvalidInput(f"no cluster from `cyclotron cluster start` is running at {join}; check the address")
    for node in running_nodes():
        if node.workspace == str(workspace) or (node in peers and node.name == name):
            raise InvalidInput(
                f"the node {node.name!r} at {node.address} already runs on {node.workspace}; stop it first"
            )
    with storage_errors(workspace):
        workspace.mkdir(mode=0o700, parents=True, exist_ok=True)
    clear_dead_nodes()
    scratch = new_scratch()
    token = peers[0].token if peers else os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32)
    own = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token, FOLDER_VARIABLE: str(workspace)}
    arguments = [str(scratch), name, peers[0].address if peers else None, port, metrics_port, cores or usable_cores()]
    with (scratch / "keeper.log").open("w+") as log:
        keeper = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.keeper", orjson.dumps(arguments)],
            env=os.environ | QUIET | LOOPBACK | private_home(scratch) | own,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        deadline, started = time.monotonic() + START_SECONDS, None
        try:
            while not (started := read_note(scratch)):
                if keeper.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    last_line = log.read().strip().rpartition("\n")[2]
                    raise Unavailable(f"the node did not start: {last_line[-400:]}")
                time.sleep(0.05)
        finally:
            if not started:
                keeper.terminate()
                shutil.rmtree(scratch, ignore_errors=True)
    return started


def stop_node(node: LocalNode) -> None:
    """Ends the keeper and its descendants, and no other process."""
    if keeper := node.process:
        with suppress(psutil.NoSuchProcess):
            family = [keeper, *keeper.children(recursive=True)]
            keeper.terminate()
            deadline = time.monotonic() + STOP_SECONDS
            while node.process and time.monotonic() < deadline:
                time.sleep(0.05)
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    shutil.rmtree(node.scratch, ignore_errors=True)


def _keep(scratch: str, name: str, join: str | None, port: int, metrics_port: int, cores: int) -> None:
    # `ray start` cannot join a cluster on loopback, and `ray stop` would end every Ray on the machine.
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    room: dict[str, Any] = {"num_workers_soft_limit": cores + SPARE_PROCESSES}
    room |= {"worker_maximum_startup_concurrency": max(cores, SPARE_PROCESSES)}
    parameters = RayParams(
        node_ip_address="127.0.0.1",
        gcs_address=join,
        gcs_server_port=port,
        metrics_export_port=metrics_port,
        num_cpus=cores,
        labels={HOME_LABEL: name},
        object_store_memory=OBJECT_STORE_BYTES,
        temp_dir=scratch,
        include_dashboard=False,
        include_log_monitor=False,  # type: ignore[arg-type]
        no_monitor=True,
        min_worker_port=0,
        max_worker_port=0,
        dashboard_agent_listen_port=0,
        _system_config=None if join else _HEAD_CONFIG | room,
    )
    node: Any = Node(parameters, head=not join)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if not join:
        # Ray ends the idle processes of a driver that has left, so the registry is started by one that stays.
        asyncio.run(_start_registry(node.gcs_address))
    known = {"token": os.environ["RAY_AUTH_TOKEN"], "workspace": os.environ[FOLDER_VARIABLE], "scratch": scratch}
    LocalNode(kind="worker" if join else "head", address=node.gcs_address, name=name, **known).leave_note()
    while not {kind for kind, _ in node.dead_processes()} & {"raylet", "gcs_server"}:
        time.sleep(1)


async def _start_registry(address: str) -> None:
    await standing_registry(await connect("ray", address))


if __name__ == "__main__":
    try:
        _keep(*orjson.loads(sys.argv[1]))
    except CyclotronError as error:
        sys.exit(str(error))
