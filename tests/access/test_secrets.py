import json
from base64 import b64encode
from urllib.parse import quote, quote_plus

import pytest

from flowmill import Flowmill, FlowmillError
from tests.support.definitions import compute, install, workflow
from tests.support.probe import probe

SECRET = "s3cr3t/with spaces&more"


def stored_bytes(home):
    return b"".join(file.read_bytes() for file in home.rglob("*") if file.is_file())


async def test_the_vault_is_encrypted_and_lists_only_names(mill):
    await mill.secrets.set("TOKEN", SECRET)

    assert await mill.secrets.get("TOKEN") == SECRET
    assert await mill.secrets.names() == [("TOKEN", "vault")]
    assert SECRET.encode() not in stored_bytes(mill.settings.home)
    assert (mill.settings.home / "vault.key").stat().st_mode & 0o077 == 0

    await mill.secrets.delete("TOKEN")
    assert await mill.secrets.get("TOKEN") is None


async def test_another_key_gives_a_clear_error(mill):
    await mill.secrets.set("TOKEN", SECRET)

    async with Flowmill(home=mill.settings.home, environ={"FLOWMILL_VAULT_KEY": "k" * 32}) as other:
        with pytest.raises(FlowmillError, match="the secret TOKEN was encrypted with another key"):
            await other.secrets.get("TOKEN")


async def test_definitions_read_only_variables_that_are_marked_as_secrets(tmp_path):
    environ = {"FLOWMILL_SECRET_A": "a", "TEMP_CONTEXT_VARIABLE_B": "b", "OPENAI_API_KEY": "c", "HOME": "d"}
    names = ["A", "TEMP_CONTEXT_VARIABLE_B", "OPENAI_API_KEY", "HOME"]
    async with Flowmill(home=tmp_path / "home", environ=environ) as mill:
        await install(mill, workflow("w", compute("t", {"all": [f"${name}" for name in names]}), outputs=["all"]))

        assert (await mill.run("w")).outputs["all"] == ["a", "b", None, None]
        assert (await mill.run("w", {"all": "$A"})).outputs["all"] == ["a", "b", None, None]


async def test_a_run_and_its_resume_read_a_secret_that_no_view_or_file_shows(mill, outside):
    await mill.secrets.set("TOKEN", SECRET)
    derive = compute("derive", {"url": "'https://x/?key=' + $.(token)", "big": "$.(token) * 10000"})
    derive["connector"] = {"name": "api"}
    tasks = [derive, probe("call", "$.(url)")]
    await install(mill, workflow("w", *tasks, outputs=["call"], context_variables={"api": {"token": "$TOKEN"}}))
    url = "https://x/?key=" + SECRET
    outside.failing = {url}
    failed = await mill.run("w")
    assert failed.error.cause == "task 'call' failed: the service refused https://x/?key=***"
    outside.failing = set()
    await mill.secrets.delete("TOKEN")

    async with Flowmill(home=mill.settings.home, environ={}) as other:
        shown = repr([await other.runs.tasks(failed.id, whole=True), await other.runs.logs(failed.id)])
        assert (await other.runs.resume(failed.id)).outputs["call"] == url
        assert (await other.runs.get(failed.id)).outputs["call"] == "https://x/?key=***"

    for spelling in (SECRET, quote(SECRET)):
        assert spelling not in shown
        assert spelling.encode() not in stored_bytes(mill.settings.home)


@pytest.mark.parametrize("secret", [SECRET, 'é"\\\n/', "----"])
async def test_a_secret_is_masked_however_it_is_escaped(mill, secret):
    redactor = mill.secrets.redactor
    redactor.guard(secret)
    in_urls = [quote(secret), quote_plus(secret), quote_plus(secret, safe="/").lower(), quote(quote(secret))]

    for spelling in [*in_urls, json.dumps(secret)[1:-1], repr(secret)[1:-1], b64encode(secret.encode()).decode()]:
        assert redactor.mask(f"a {spelling} b") == "a *** b"
        assert redactor.seal(spelling.encode()) != spelling.encode()


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
async def test_a_secret_is_masked_inside_basic_authentication(mill, user):
    mill.secrets.redactor.guard("tok-9876543210\n")

    assert len(mill.secrets.redactor.mask(b64encode(f"{user}:tok-9876543210".encode()).decode())) < 11
