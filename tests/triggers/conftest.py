import pytest

from tests.support.schedules import Rig, SteppedClock
from tests.support.server import served


@pytest.fixture
def rig(mill, monkeypatch, outside):
    return Rig(mill, SteppedClock(monkeypatch), outside)


@pytest.fixture
async def server(tmp_path):
    (tmp_path / "project").mkdir()
    async with served(tmp_path, {"FLOWMILL_SECRET_HOOK": "key-from-a-secret"}, tmp_path / "project") as found:
        yield found
