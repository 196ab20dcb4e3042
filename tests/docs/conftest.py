import pytest

from tests.support.manual import Reader
from tests.support.provider import Provider


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def reader(tmp_path, provider):
    """`default` leads to the stand-in provider, where a reader with no key has the local models."""
    reader = Reader(tmp_path)
    reader.environ |= provider.environ
    yield reader
    reader.close()
