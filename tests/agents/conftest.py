import pytest

from flowmill import Flowmill
from tests.support.provider import Provider


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
async def mill(tmp_path, provider):
    (tmp_path / "project").mkdir()
    environ = provider.environ | {"FLOWMILL_SECRET_SHOP_KEY": "key-of-the-shop"}
    async with Flowmill(tmp_path / "home", tmp_path / "project", environ) as mill:
        yield mill
