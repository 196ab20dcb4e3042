import pytest

from flowmill.app.mill import Flowmill
from flowmill.app.operations import Operations


@pytest.fixture
async def mill(tmp_path_factory):
    async with Flowmill(home=tmp_path_factory.mktemp("home"), environ={}) as mill:
        yield mill


@pytest.fixture
def templates(mill):
    return Operations(mill).templates
