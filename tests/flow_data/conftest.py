import pytest

from tests.support.api import Api


@pytest.fixture
def api():
    with Api() as api:
        yield api
