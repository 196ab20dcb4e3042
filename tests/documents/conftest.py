import itertools

import pytest
import yaml

from flowmill import Flowmill
from tests.support.mongo import mongo_url
from tests.support.provider import Provider


@pytest.fixture
def provider():
    with Provider(dimensions=768) as provider:
        yield provider


@pytest.fixture
def qdrant(monkeypatch):
    from tests.support.qdrant import LocalQdrant

    return LocalQdrant(monkeypatch)


@pytest.fixture
def backend():
    return {}


@pytest.fixture(params=["edge", "mongo-server"])
def each_backend(request, backend):
    """List it before `mill`, to run a test on each store and each vector index."""
    if request.param == "edge":
        yield
        return
    with mongo_url() as url:
        backend.update(request.getfixturevalue("qdrant").settings, store=url)
        yield


@pytest.fixture
def paid(provider):
    """Gives the texts that were embedded since it was last called."""

    def paid():
        texts = [text for request in provider.embeddings for text in request.texts]
        provider.requests.clear()
        return texts

    return paid


@pytest.fixture
def open_mill(tmp_path, provider, backend):
    environ = provider.environ
    return lambda home="home": Flowmill(home=tmp_path / home, environ=environ, **backend)


@pytest.fixture
async def mill(open_mill):
    async with open_mill() as mill:
        yield mill


@pytest.fixture
def install(mill, tmp_path):
    """Installs a workflow of one document task, given as YAML, whose `documents` are its output."""
    numbers = itertools.count()

    async def install(text):
        name = f"flow-{next(numbers)}"
        task = {"type": "document", "name": "step", "outputs": {"found": "$.get('documents')"}} | yaml.safe_load(text)
        workflow = {"name": name, "tasks": [task], "outputs": {"found": "$.get('found')"}}
        (tmp_path / f"{name}.yml").write_text(yaml.safe_dump({"workflow": workflow}, sort_keys=False))
        await mill.install(tmp_path / f"{name}.yml")
        return name

    return install


@pytest.fixture
def run(mill, install):
    """Gives the task's documents, or the problem that failed it."""

    async def run(text, **inputs):
        finished = await mill.run(await install(text), inputs)
        return finished.error or finished.outputs["found"]

    return run
