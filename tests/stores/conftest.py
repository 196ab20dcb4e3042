import pytest

from tests.support.stores import stores


@pytest.fixture(params=["sqlite", "mongo"])
async def open_store(request, tmp_path):
    """Each call is another process on the same store."""
    async with stores(request.param, tmp_path / "home") as open_one:
        yield open_one


@pytest.fixture
async def store(open_store):
    return await open_store()
