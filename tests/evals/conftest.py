from types import SimpleNamespace

import pytest

from flowmill import Flowmill
from flowmill.app.operations import Operations
from tests.support.evals import guess, write_eval, write_rows
from tests.support.provider import Provider


@pytest.fixture
def provider():
    with Provider(guess) as provider:
        yield provider


@pytest.fixture
def project(tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "flowmill.yml").touch()
    write_rows(project)
    write_eval(project)
    return project


@pytest.fixture
async def lab(tmp_path, project, provider):
    async with Flowmill(tmp_path / "home", project, provider.environ, model_attempts=1) as mill:
        evals = Operations(mill).evals

        async def run(*variants, limit=None, again=False, **keys):
            """With `calls`, the number that this run made."""
            write_eval(project, *variants, **keys)
            await mill.sync()
            provider.requests.clear()
            return {**await evals.start("parity", limit=limit, again=again), "calls": len(provider.chats)}

        yield SimpleNamespace(mill=mill, evals=evals, run=run)
