import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

QUICK = "driver_scripts or loopback"


@pytest.mark.timeout(1500)
@pytest.mark.parametrize(
    "chosen", [QUICK, pytest.param(f"not ({QUICK})", marks=pytest.mark.long)], ids=["quick", "rest"]
)
def test_a_cluster_of_two_nodes(chosen):
    """A process can use only one Ray, so these tests get their own. Its temporary folder hides all other clusters."""
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        tests = [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "--tb=short",
            "-k",
            chosen,
            Path(__file__).with_name("two_nodes.py"),
        ]
        assert subprocess.run(tests, env=environment | {"TMPDIR": scratch}).returncode == 0
