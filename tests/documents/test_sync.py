"""A sync pays only for what changed, deletes only what is its own and truly gone, and keeps each file whole."""

import asyncio
import shutil

import pytest

from flowmill import Flowmill, FlowmillError
from flowmill.app.operations import Operations
from flowmill.core.problem import Invalid
from flowmill.files import Files
from tests.support.definitions import task
from tests.support.pdf import pdf
from tests.support.provider import Say
from tests.support.teams import own, team_in

SYNC = """
config: {action: sync, from: pages}
document_name: "'kb'"
outputs: {found: "{key: $.get(key) for key in ['added', 'chunks', 'failed']}"}
"""
GUIDE = "# Guide\n\n## Hours\n\nNine to five.\n\n## Prices\n\nTwo pounds."


@pytest.fixture
def pages(tmp_path):
    (folder := tmp_path / "project" / "pages").mkdir(parents=True)
    (folder / "guide.md").write_text(GUIDE)
    (folder / "notes.txt").write_text("Mind the step.")
    return folder


@pytest.fixture
def open_mill(tmp_path, pages, provider, backend):
    return lambda: Flowmill(project=pages.parent, home=tmp_path / "home", environ=provider.environ, **backend)


@pytest.fixture
def sync(mill, pages):
    return lambda source=pages, **options: Operations(mill).documents.sync(str(source), "kb", **options)


async def texts(mill):
    return sorted(each["value"]["text"] for each in await mill.documents.search({"name": "kb"}, limit=None))


async def test_only_changes_are_read_and_paid_for(each_backend, mill, sync, pages, paid, monkeypatch):
    (pages / "logo.png").write_bytes(b"")
    assert (await sync()).items() >= {"added": 2, "skipped": 1, "chunks": 3, "embedded": 3}.items()
    [hours] = await mill.documents.similar("nine to five", limit=1)
    cited = {"title": "Guide", "heading": "Guide > Hours", "source": "guide.md", "page": None, "position": 0}
    assert hours["value"] == {"text": "Nine to five."} | cited
    paid()

    (pages / "guide.md").write_text(GUIDE.replace("Two", "Three"))
    (pages / "notes.txt").rename(pages / "moved.txt")
    assert (await sync()).items() >= {"added": 1, "changed": 1, "deleted": 1, "chunks": 3}.items()
    assert paid() == ["Guide > Prices\nThree pounds."]
    assert await texts(mill) == ["Mind the step.", "Nine to five.", "Three pounds."]
    assert (await mill.documents.get(hours["_id"]))["updated"] == hours["updated"]

    monkeypatch.delattr(Files, "read")
    assert (await sync(f"{pages}/"))["unchanged"] == 2


async def test_it_deletes_only_its_own_and_restores_what_others_deleted(mill, sync, pages):
    (other := pages.with_name("other")).mkdir()
    (other / "notes.txt").write_text("Another source.")
    await mill.documents.save("kb", {"text": "By hand."}, {"source": "notes.txt"})
    await sync(other)
    await sync()
    (pages / "notes.txt").unlink()
    await mill.documents.delete({"value.text": "Two pounds."})
    await sync()

    assert await texts(mill) == ["Another source.", "By hand.", "Nine to five.", "Two pounds."]


async def test_a_source_that_is_missing_or_empty_deletes_nothing(mill, sync, pages):
    await sync()
    shutil.rmtree(pages)
    with pytest.raises(FlowmillError, match="file-not-found"):
        await sync()
    pages.mkdir()
    with pytest.raises(FlowmillError, match="empty-source"):
        await sync()

    assert len(await texts(mill)) == 3


async def test_an_unreadable_file_fails_alone_and_keeps_its_chunks(mill, install, sync, pages, monkeypatch):
    (pages / "terms.pdf").write_bytes(pdf("Thirty days"))
    await sync()
    (pages / "terms.pdf").write_bytes(b"%PDF-1.4 cut short")
    (pages / "new.html").write_text("<p>Fresh")
    with (pages / "vast.txt").open("wb") as file:
        file.truncate(10**9)
    run = await mill.run(await install(SYNC))

    failed = {each["source"]: each["code"] for each in run.outputs["found"]["failed"]}
    assert (run.state, failed) == ("warning", {"terms.pdf": "pdf-broken", "vast.txt": "file-too-large"})
    assert await texts(mill) == ["Fresh", "Mind the step.", "Nine to five.", "Thirty days", "Two pounds."]


async def test_a_file_that_hangs_the_parser_fails_alone(sync, pages, monkeypatch):
    monkeypatch.setattr("flowmill.documents.sync.parser.MOST_SECONDS", 1)
    (pages / "a.pdf").write_bytes(pdf("word\n" * 500_000))
    (pages / "guide.md").unlink()
    synced = await sync()

    assert (synced["added"], [each["code"] for each in synced["failed"]]) == (1, ["parse-timeout"])


@pytest.mark.parametrize("is_cancelled", [False, True])
async def test_an_interruption_keeps_the_old_file_and_what_was_paid(
    mill, sync, pages, provider, paid, monkeypatch, is_cancelled
):
    monkeypatch.setattr("flowmill.documents.sync.vectors.SLICE", 1)
    monkeypatch.setattr("flowmill.documents.sync.vectors.AT_ONCE", 1)
    await sync()
    before, loop = await texts(mill), asyncio.get_running_loop()
    (pages / "guide.md").write_text("".join(f"# {n}\n\nPart {n}\n\n" for n in range(5)))

    def third(_):
        if is_cancelled:
            loop.call_soon_threadsafe(syncing.cancel)
        return Say(status=400)

    provider.script_embeddings(None, None, third)
    with pytest.raises(asyncio.CancelledError if is_cancelled else FlowmillError):
        await (syncing := asyncio.create_task(sync()))
    assert await texts(mill) == before
    paid()

    assert ((await sync())["chunks"], len(paid())) == (6, 3)


async def test_a_namespace_syncs_and_searches_for_its_members_alone(mill):
    team = await team_in(mill)
    load = task("document", "load", config={"action": "sync", "from": "pages"}, document_name="'kb'")
    await team.outputs("member", own("member", load, namespace="finance"))
    member, stranger = [(await team.ops(user)).documents for user in ("member", "stranger")]

    assert (await member.search(query="pounds", hybrid=True))["documents"][0]["name"] == "finance/kb"
    assert (await stranger.search(query="pounds", hybrid=True))["documents"] == []
    with pytest.raises(FlowmillError, match="other-namespace"):
        await stranger.sync("pages", "finance/kb")
    with pytest.raises(FlowmillError, match="file-not-readable"):
        await member.sync("..", "finance/kb")


async def test_a_task_cannot_sync_from_outside_the_project(run, tmp_path):
    (tmp_path / "private.txt").write_text("No.")

    assert (await run(SYNC.replace("pages", str(tmp_path / "private.txt")))).code == "file-not-readable"


@pytest.mark.parametrize(
    "config", ["action: sync", "action: sync, from: pages, ttl: 1h", "action: search, rerank: yes"]
)
async def test_keys_that_are_missing_or_would_do_nothing_are_refused(install, config):
    with pytest.raises(Invalid):
        await install(f"{{config: {{{config}}}, document_name: kb}}")
