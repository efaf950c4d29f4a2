import ipaddress
import json
import re
import shutil
import subprocess
import time

import psutil
import pytest

from tests.support.tasks import command, make_definition, make_items, write_task


def is_loopback(address):
    found = ipaddress.ip_address(address)
    return (getattr(found, "ipv4_mapped", None) or found).is_loopback


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_local_run_binds_and_connects_to_loopback_only_and_leaves_no_process(tmp_path):
    task = write_task(tmp_path, make_definition(), make_items(30))
    trace = ["strace", "-f", "-qq", "--seccomp-bpf", "-e", "trace=bind,connect", "-o", tmp_path / "calls"]
    replay = command("replay", *task, "--out", tmp_path / "run", "--json")
    process = psutil.Popen(trace + replay, stdout=subprocess.PIPE)
    children = set()
    while process.poll() is None:
        children.update(process.children(recursive=True))
        time.sleep(0.2)
    assert json.loads(process.stdout.read())["runs"][0]["items"] == 30
    calls = re.findall(r'(bind|connect)\(.*AF_INET.*?"([\da-f.:]+)"', (tmp_path / "calls").read_text())
    assert {call for call, _ in calls} == {"bind", "connect"}
    assert [call for call in calls if not is_loopback(call[1])] == []
    assert len(children) > 5
    assert [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE] == []
