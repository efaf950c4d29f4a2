import pytest

from tests.support.api import served


@pytest.fixture
async def api(tmp_path):
    async with served(tmp_path / "workspace") as caller:
        yield caller
