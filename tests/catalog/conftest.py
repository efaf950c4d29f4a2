import pytest

from cyclotron_actors.catalog.database import Catalog


@pytest.fixture
async def catalog(tmp_path):
    async with Catalog.open(tmp_path / "workspace") as opened:
        yield opened
