"""Threads, citations and attachments."""

import asyncio

import pytest

from flowmill.app.operations import Operations
from flowmill.core.run import Origin
from flowmill.files.local import uploads_folder
from tests.support.agents import ORDER, asked, calling, helper
from tests.support.definitions import install
from tests.support.provider_samples import PNG

THREADED = helper(thread="$.get('chat')", history=3)


def said(provider):
    return [message["content"].removeprefix("question:\n") for message in provider.chats[-1].messages]


async def test_a_thread_keeps_its_last_turns_and_loses_none_that_go_at_once(mill, provider):
    provider.reply = "ok"
    await asked(mill, THREADED, chat="a", question="old")
    await asyncio.gather(*(asked(mill, chat="a", question=word) for word in "xyz"))
    await asked(mill, chat="a", question="last")
    assert sorted(said(provider)[::2]) == ["last", "x", "y", "z"] and said(provider)[1::2] == ["ok"] * 3
    for chat in ("b", None, None):
        await asked(mill, chat=chat, question="new")
        assert said(provider) == ["new"]


async def test_a_turn_is_saved_once_however_often_its_run_is_resumed(mill, provider):
    run = await asked(mill, helper(thread="t", task={"outputs": {"answer": "$ + $.get('x')"}}), question="one")
    assert (await mill.runs.resume(run.id)).state == "failed" and len(provider.chats) == 1
    await asked(mill, question="two")
    assert said(provider)[::2] == ["one", "two"]


async def test_a_thread_is_its_callers_alone(mill, provider):
    await install(mill, THREADED)

    async def hears(user, question, **limits):
        await mill.users.save(user, "runner")
        actor = await mill.users.authenticate((await mill.users.issue(user, "test", **limits))[1])
        await (await Operations(mill, actor).runs.begin("help", {"chat": "same", "question": question})).result()
        return said(provider)[:-1:2]

    assert await hears("ada", "private") == []
    assert await hears("bob", "mine") == []
    assert await hears("ada", "visitor", workflows=["help"]) == []
    assert await hears("ada", "another", workflows=["help"]) == []
    assert await hears("ada", "again") == ["private"]


async def test_a_webhooks_senders_never_hear_its_owners_thread(mill, provider):
    await install(mill, THREADED)

    async def hears(question, job=None):
        inherited = job and {"trigger": {"schedule": job, "event": {}}}
        inputs = {"chat": "same", "question": question}
        await (await mill.engine.start("workflow", "help", inputs, Origin("ada"), None, inherited)).result()
        return said(provider)[:-1:2]

    await mill.users.save("ada", "editor")
    assert await hears("private") == []
    assert await hears("hello", "help/hook") == []
    assert await hears("hi", "help/other") == []
    assert await hears("again", "help/hook") == ["hello"]


async def test_citations_point_only_at_documents_that_were_given(mill, provider):
    provider.script("Tea is hot [2], wet [2, 1] and blue [7]. See `cups[3]`.")
    documents = [{"_id": "d1", "name": "wet", "value": "Tea is wet."}, "Tea is hot.", "Cups."]
    answer = (await asked(mill, helper(cite="$.get('found')"), found=documents)).outputs["answer"]
    assert answer["citations"] == [{"number": 2, "value": "Tea is hot."}, {"number": 1, **documents[0]}]
    assert answer["result"].startswith("Tea is hot [2]") and '[2] "Tea is hot."' in provider.chats[0].user


async def test_a_picture_goes_with_every_round_and_into_no_record(mill, provider):
    (mill.settings.project / "photo.png").write_bytes(PNG + bytes(200_000))
    provider.script(calling("order", number=1), "A dot.")
    run = await asked(mill, ORDER, helper({"workflow": "order"}, attachments="photo.png"))
    urls = [chat.body["messages"][0]["content"][0]["image_url"]["url"] for chat in provider.chats]
    assert len(urls) == 2 and all(url.startswith("data:image/png;base64,") for url in urls)
    assert len(repr(await mill.store.runs.entries(run.id))) < 20_000


@pytest.mark.parametrize(
    ("size", "code"), [(10, "bad-attachment"), (21 * 2**20, "attachments-too-large"), (None, "file-not-found")]
)
async def test_an_attachment_that_cannot_be_used_costs_nothing(mill, provider, size, code):
    if size:
        (mill.settings.project / "scan.pdf").write_bytes(b"%PDF-" + bytes(size))
    assert ((await asked(mill, helper(attachments="scan.pdf"))).error.code, provider.chats) == (code, [])


async def test_a_caller_attaches_only_uploads_and_what_the_definition_allows(mill, provider):
    project, upload = mill.settings.project, uploads_folder(mill.settings.home) / ("a" * 32) / "own [1].png"
    for path in (project / "scans/a.png", project / "scans-private/b.png", project / "logo.png", upload):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(PNG)
    (project / "scans/link.png").symlink_to(project / "scans-private/b.png")
    url = "http://files.invalid/in"
    await install(mill, helper(attachments=["logo.png", "$.get('scan')"], attach_from=["scans", url]))
    local = ("scans-private/b.png", "**/*.png", "scans/../scans-private/b.png", "scans/link.png", "scans*/b.png")
    remote = (f"{url}side/a.png", f"{url}/%2e%2e/a.png", f"{url}/.\t./a.png", "s3://bucket/a.png")
    for scan in (*local, *remote, f"{upload.parents[1]}/*/*.png"):
        assert (await asked(mill, scan=scan)).error.code == "attachment-not-allowed", scan
    assert not provider.chats
    (project / "scans/link.png").unlink()
    for scan in ("scans/a.png", "scans/*.png", str(project / "scans/a.png"), str(upload)):
        assert (await asked(mill, scan=scan)).state == "success", scan
        assert len(provider.chats[-1].body["messages"][0]["content"]) == 3
