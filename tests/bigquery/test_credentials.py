"""Which credentials go where."""

import json

import pytest

from tests.support.bigquery import query, result
from tests.support.control import ran
from tests.support.keys import private_key

GCLOUD = {"type": "authorized_user", "client_id": "id", "client_secret": "hush", "refresh_token": "hush"}


def signatures(google):
    return {sent.headers.get("Authorization") for sent in google.requests if sent.path != "/token"}


async def test_a_key_gets_its_token_once_and_from_no_address_that_it_names(mill, google):
    key = {"private_key": private_key(), "client_email": "etl@example.com", "token_uri": f"{google.url}/named"}
    await result(mill, query(), query(), context_variables={"bigquery://acme": {"service_account_key": key}})
    assert signatures(google) == {"Bearer for-jwt-bearer"}
    assert [sent.path for sent in google.requests if "bigquery" not in sent.path] == ["/token"]


async def test_the_operators_credentials_go_only_to_google(start, google, tmp_path, monkeypatch):
    (path := tmp_path / "gcloud.txt").write_text(json.dumps(GCLOUD))
    async with start({"GOOGLE_APPLICATION_CREDENTIALS": str(path)}) as mill:
        await result(mill, query(), context_variables={"bigquery://acme": {"endpoint": google.url}})
        assert signatures(google) == {None}
        google.requests.clear()
        monkeypatch.setattr("flowmill.connectors.sql.bigquery.credentials.GOOGLE", google.url)
        await result(mill, query())
        assert signatures(google) == {"Bearer for-resh_token"}


@pytest.mark.parametrize(
    ("variables", "code"),
    [
        ({}, "no-credentials"),
        ({"endpont": "hush"}, "unknown-variable"),
        ({"service_account_key": '{"private_key": "hush"}'}, "bad-credentials"),
        ({"endpoint": "ftp://hush"}, "bad-url"),
    ],
)
async def test_bad_credentials_are_refused_unsent_and_unshown(start, google, variables, code):
    async with start({}) as mill:
        error = (await ran(mill, query(), context_variables={"bigquery://acme": variables})).error
    assert (error.code, "hush" in str(error), google.requests) == (code, False, [])
