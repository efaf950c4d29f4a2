"""A module's tests share one browser, and so mark themselves to share its event loop."""

import os

import pytest
import pytest_asyncio

from tests.support.api import served
from tests.support.browser import launched, opened_page, what_is_missing


@pytest.fixture(autouse=True, scope="module")
def _available():
    if reason := what_is_missing():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with launched() as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="module")
async def api(tmp_path):
    async with served(tmp_path / "workspace") as api:
        yield api


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser):
    async with opened_page(browser) as page:
        yield page
