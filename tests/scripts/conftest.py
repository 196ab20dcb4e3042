import os

import pytest

from flowmill import Flowmill
from tests.support.scripts import StandInDocker


@pytest.fixture
def docker(tmp_path):
    return StandInDocker(tmp_path / "bin")


@pytest.fixture
async def mill(tmp_path, docker):
    """Its `docker` is always the stand-in."""
    (tmp_path / "project").mkdir()
    environ = {
        "PATH": f"{docker.folder}:{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "OPENAI_API_KEY": "the-operators-key",
        "FLOWMILL_SECRET_TOKEN": "hunter2-hunter2",
    }
    async with Flowmill(home=tmp_path / "home", project=tmp_path / "project", environ=environ) as mill:
        yield mill
