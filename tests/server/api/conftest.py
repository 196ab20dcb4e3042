import pytest

from tests.support.definitions import compute, install, workflow
from tests.support.server import served


@pytest.fixture
async def server(tmp_path):
    """With the workflow `double`."""
    async with served(tmp_path) as server:
        double = workflow("double", compute("it", {"n": "$.get('n') * 2"}), outputs=["n"], inputs={"n": "$.get('n')"})
        await install(server.mill, double)
        yield server
