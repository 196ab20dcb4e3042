import pytest

from tests.support.schedules import Rig, SteppedClock


@pytest.fixture
def rig(mill, monkeypatch, outside):
    return Rig(mill, SteppedClock(monkeypatch), outside)
