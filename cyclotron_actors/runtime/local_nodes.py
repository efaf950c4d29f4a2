"""The Ray nodes that this user runs on this machine. Each leaves a private note in its temporary folder."""

from __future__ import annotations

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Literal

import psutil
from pydantic import Field

from ..domain.errors import InvalidInput
from ..domain.record import Record

NOTE_FILE = "node.json"
_PREFIX = "cyclotron-"


class LocalNode(Record):
    kind: Literal["head", "worker", "private"]
    """A private one belongs to a running program. The others come from `cyclotron cluster start`."""
    address: str
    token: str = Field(repr=False)
    name: str | None = None
    workspace: str | None = None
    scratch: str
    pid: int = Field(default_factory=os.getpid)
    born: float = Field(default_factory=lambda: _birth(psutil.Process()))

    @property
    def process(self) -> psutil.Process | None:
        """None if it has ended, also where its id has gone to another."""
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if abs(_birth(process) - self.born) < 0.05 and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None

    def leave_note(self) -> None:
        (partial := Path(self.scratch, "node.partial")).touch(mode=0o600)
        partial.write_text(self.model_dump_json())
        partial.replace(partial.with_name(NOTE_FILE))


def _birth(process: psutil.Process) -> float:
    """Counted from boot, so that setting the clock does not move it."""
    return process.create_time() - psutil.boot_time()


def _root() -> Path:
    # A socket's path may have 107 bytes, and Ray adds about 60 to its folder's.
    return Path(tempfile.gettempdir() if len(tempfile.gettempdir()) < 24 else "/tmp")


def new_scratch() -> Path:
    return Path(tempfile.mkdtemp(prefix=_PREFIX, dir=_root()))


def read_note(scratch: Path) -> LocalNode | None:
    with suppress(OSError, ValueError):
        # Anyone can write to the temporary folder, and a note says where to send data and what to end.
        if scratch.lstat().st_uid == os.getuid():
            return LocalNode.model_validate_json((scratch / NOTE_FILE).read_bytes())
    return None


def _notes() -> dict[Path, LocalNode]:
    return {scratch: note for scratch in sorted(_root().glob(f"{_PREFIX}*")) if (note := read_note(scratch))}


def clear_dead_nodes() -> None:
    """A node that was killed leaves Ray's logs and sockets behind."""
    for scratch, node in _notes().items():
        if not node.process:
            shutil.rmtree(scratch, ignore_errors=True)


def running_nodes(address: str | None = None) -> list[LocalNode]:
    wanted = address and address.replace("localhost:", "127.0.0.1:")
    return [node for node in _notes().values() if wanted in (None, node.address) and node.process]


def only_address(*kinds: str) -> str:
    """Of the one running node of the first kind that has any."""
    nodes = running_nodes()
    for kind in kinds:
        if len(found := [node.address for node in nodes if node.kind == kind]) > 1:
            raise InvalidInput(f"several clusters are running here; give the address of one: {', '.join(found)}")
        if found:
            return found[0]
    raise InvalidInput("no cluster is running here; run `cyclotron cluster start`, or give the address of one")
