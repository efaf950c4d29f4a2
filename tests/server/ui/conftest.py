import os

import pytest

from tests.support.api import served
from tests.support.browser import opened_page, what_is_missing


@pytest.fixture(autouse=True)
def _browser():
    if reason := what_is_missing():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
async def api(tmp_path):
    async with served(tmp_path / "workspace") as api:
        yield api


@pytest.fixture
async def page():
    async with opened_page() as page:
        yield page
