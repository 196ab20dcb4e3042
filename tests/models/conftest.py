import pytest

from flowmill.access.network import Network
from flowmill.core.caller import Caller
from flowmill.core.settings import Settings
from flowmill.models import Models
from tests.support.provider import Provider


class Recorder(Caller):
    def __init__(self, folder):
        self.reports, self.logs, self.notes, self._folder = [], [], {}, folder
        super().__init__(self.reports.append)

    def folder(self):
        self._folder.mkdir(exist_ok=True)
        return self._folder

    def log(self, level, message):
        self.logs.append(message)

    def note(self, name, value):
        self.notes[name] = value


class Replies(dict):
    async def get(self, key):
        return super().get(key)

    async def put(self, key, reply):
        self[key] = reply


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def caller(tmp_path):
    return Recorder(tmp_path / "run")


@pytest.fixture
def guarded():
    return []


@pytest.fixture
async def gateway(provider, tmp_path, guarded):
    """Makes gateways with the given settings. They share one reply cache."""
    made, replies = [], Replies()
    (tmp_path / "project").mkdir()

    def make(**options):
        settings = Settings(tmp_path / "home", tmp_path / "project", **{"environ": provider.environ} | options)
        made.append(Models(settings, Network(settings), replies, guarded.append))
        return made[-1]

    yield make
    for models in made:
        await models.close()
        await models.network.close()


@pytest.fixture
def models(gateway):
    return gateway()
