import pytest

from flowmill import Flowmill
from tests.support.bigquery import BigQuery
from tests.support.gallery import allow_only


@pytest.fixture
def google(monkeypatch):
    """The only address that the test may reach."""
    with BigQuery() as google:
        monkeypatch.setattr("flowmill.connectors.sql.bigquery.credentials.TOKEN_URL", f"{google.url}/token")
        monkeypatch.setattr("flowmill.connectors.sql.bigquery.jobs.FIRST_LOOK", 0.01)
        monkeypatch.setattr("flowmill.connectors.sql.bigquery.jobs.SHORT_JOB", 0.02)
        refused = allow_only(monkeypatch, [google.url])
        yield google
    assert refused == []


@pytest.fixture
def start(tmp_path, google):
    """Opens the same home each time."""
    (tmp_path / "project").mkdir()

    def start(environ=None):
        environ = {"BIGQUERY_EMULATOR_HOST": google.url} if environ is None else environ
        return Flowmill(home=tmp_path / "home", project=tmp_path / "project", environ=environ)

    return start


@pytest.fixture
async def mill(start):
    async with start() as mill:
        yield mill
