import os
from pathlib import Path

import pytest

from cyclotron_actors.domain.litellm_loader import OFFLINE

# Set before any library reads them: no test may fetch prices or send telemetry.
os.environ |= OFFLINE | {"HF_HUB_DISABLE_TELEMETRY": "1"}

ROOT = Path(__file__).parent.parent


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the suites that take minutes")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--long"):
        for item in items:
            if item.get_closest_marker("long"):
                item.add_marker(pytest.mark.skip(reason="needs --long"))


@pytest.fixture(scope="session")
def public_data():
    """The folder of public labelled sets."""
    folder = Path(os.environ.get("CYCLOTRON_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; point CYCLOTRON_DATA at them")
    return folder
