"""With `files` set, nothing depends on what one machine's home holds."""

import asyncio
import shutil

import pytest

from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.core.problem import FlowmillError, Unavailable
from tests.support.cluster import cluster_environ, worker
from tests.support.definitions import install, task, workflow
from tests.support.run_bucket import READ, WAIT, WRITE, bucket_environ

ODD = ["a.txt", ".hidden/_SUCCESS", "é [1]*%41?.csv", "line\nbreak", "empty"]
FLOW = """
id: reader
namespace: shop
inputs: [{id: file, type: FILE}]
tasks:
  - {id: copy, type: io.kestra.plugin.core.storage.Write, content: "{{ read(inputs.file) }}"}
  - {id: keep, type: io.kestra.plugin.core.kv.Set, key: last, value: "{{ outputs.copy.uri }}"}
"""
LATER = """
id: later
namespace: shop
tasks:
  - {id: show, type: io.kestra.plugin.core.debug.Return, format: "{{ read(kv('last')) }}"}
outputs: [{id: text, type: STRING, value: "{{ outputs.show.value }}"}]
"""


@pytest.fixture
def environ():
    with bucket_environ() as environ:
        yield environ


def put(home, name, content):
    (file := home / "runs/r" / name).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(content)


def held(home):
    files = [file for file in (home / "runs/r").rglob("*") if file.is_file() and "flowmill-" not in file.name]
    return {str(file.relative_to(home / "runs/r")): file.read_text() for file in files}


async def test_what_is_made_changed_and_deleted_reaches_another_home(tmp_path, environ):
    here, there = tmp_path / "here", tmp_path / "there"
    async with Flowmill(here, None, environ) as one, Flowmill(there, None, environ) as other:
        for name in ODD:
            put(here, name, "" if name == "empty" else name)
        await one.services.mirror.save("r")
        await other.services.mirror.fetch("r")
        assert held(there) == held(here) and len(held(there)) == len(ODD)

        put(there, "a.txt", "A.TXT")
        (there / "runs/r/empty").unlink()
        await other.services.mirror.save("r")
        await one.services.mirror.fetch("r")
        assert held(here) == held(there) and held(here)["a.txt"] == "A.TXT" and "empty" not in held(here)


async def test_an_emptied_cache_deletes_nothing_and_only_idle_mirrored_folders_are_dropped(tmp_path, environ):
    async with Flowmill(tmp_path, None, environ) as mill:
        mirror = mill.services.mirror
        put(tmp_path, "old", "1")
        await mirror.save("r")
        shutil.rmtree(tmp_path / "runs")
        put(tmp_path, "new", "2")
        await mirror.save("r")
        (tmp_path / "runs/never-mirrored").mkdir()

        await mirror.tidy(["r"], idle=-1)
        assert held(tmp_path) == {"old": "1", "new": "2"}
        await mirror.tidy([], idle=-1)
        assert [folder.name for folder in (tmp_path / "runs").iterdir()] == ["never-mirrored"]
        assert [path async for path, _ in mirror.bucket.under("")] == ["r/new", "r/old"]


async def test_uploads_and_stored_files_are_fetched_when_used_and_expire_in_the_bucket(tmp_path, environ):
    home = tmp_path / "home"
    for name, text in {"reader": FLOW, "later": LATER}.items():
        (tmp_path / f"{name}.yml").write_text(text)
    async with Flowmill(home, tmp_path, environ, keep_days=1e-9) as mill:
        ops = Operations(mill)
        upload = await ops.files.upload("in.txt", b"hello\n")
        shutil.rmtree(home / "runs")
        first = await mill.run("shop/reader", {"file": upload["reference"]})
        assert first.error is None
        shutil.rmtree(home / "runs")
        second = await mill.run("shop/later")
        assert (second.error, second.outputs) == (None, {"text": "hello\n"})

        shutil.rmtree(home / "runs")
        listed = await ops.files.list(first.id)
        assert [await ops.files.download(first.id, each["path"]) for each in listed] == [b"hello\n"] * 2
        with pytest.raises(FlowmillError, match="no file"):
            await ops.files.download(second.id, f"../{first.id}/{listed[0]['path']}")

        assert (await mill.runs.prune(1e-9, 0), await ops.files.prune()) == (2, 1)
        assert [path async for path, _ in mill.services.mirror.bucket.under("")] == []


async def test_no_definition_reads_the_bucket(tmp_path, environ):
    async with Flowmill(tmp_path, None, environ) as mill:
        await install(
            mill, workflow("spy", task("file", "look", config={"action": "list", "from": environ["FLOWMILL_FILES"]}))
        )
        assert (await mill.run("spy")).error.code == "bucket-reserved"


async def test_a_step_whose_file_cannot_be_saved_is_not_recorded_as_done(tmp_path, environ):
    environ = environ | {"AWS_SECRET_ACCESS_KEY": "not-the-right-key"}
    async with Flowmill(tmp_path, None, environ) as mill:
        await install(mill, workflow("writes", WRITE))
        active = await mill.start("writes")
        with pytest.raises(Unavailable):
            await active.result()
        assert not (await mill.runs.get(active.run.id)).state.finished
        assert not any(record.state.finished for record in await mill.runs.tasks(active.run.id))


async def test_a_paused_run_finds_its_file_on_a_worker_with_an_empty_home(tmp_path, environ):
    with cluster_environ() as cluster:
        environ, home = environ | cluster, tmp_path / "worker"
        async with Flowmill(tmp_path / "server", None, environ) as mill:
            await install(mill, workflow("moves", WRITE, WAIT, READ, outputs=["text"]))
            async with worker(home, environ):
                active = await mill.start("moves")
                while active.run.state != "paused" and not active.task.done():
                    await asyncio.sleep(0.05)
            shutil.rmtree(home)
            assert await Operations(mill).files.download(active.run.id, "note.txt") == b"kept"
            async with worker(home, environ):
                await Operations(mill).runs.answer(active.run.id, {})
                assert (await active.result()).outputs["text"] == "kept"

            for elsewhere, changed, code in [
                (tmp_path / "other", {}, "wrong-home"),
                (home, {"FLOWMILL_VAULT_KEY": "another" * 8}, "wrong-vault-key"),
            ]:
                with pytest.raises(FlowmillError) as refusal:
                    async with worker(elsewhere, environ | changed):
                        pass
                assert refusal.value.code == code
