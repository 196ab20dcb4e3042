import pytest

from tests.support.api import Api
from tests.support.connectors import Harness


@pytest.fixture
def api():
    with Api({"ok": True}) as api:
        yield api


@pytest.fixture
async def harness(tmp_path):
    """Makes harnesses with the settings given. They share one home."""
    made = []

    def make(**settings):
        made.append(Harness(tmp_path, **settings))
        made[-1].caller.path = tmp_path / f"run-{len(made)}"
        return made[-1]

    yield make
    for one in made:
        await one.close()


@pytest.fixture
def mill(harness):
    return harness()
