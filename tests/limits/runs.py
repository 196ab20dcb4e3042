"""What a run may hold and do, and what may be stored."""

import asyncio
import io
import json
import tarfile
from datetime import date, timedelta
from unittest.mock import patch

from PIL import Image

from flowmill.app.operations import Operations
from flowmill.connectors.brokers.message import Message
from flowmill.stores.runs import RunFilter
from tests.limits.limit import MB, Refused, cap, limit, made, mill_in
from tests.support.definitions import ask, compute, install, task, workflow
from tests.support.flows import flow_text, save
from tests.support.mail import smtp_server
from tests.support.plugins import plugin, run_tasks
from tests.support.provider import Provider


def outputs_of(run):
    if run.error:
        raise Refused(run.error)
    return run.outputs


async def result(folder, *tasks, given=None, others=(), **settings):
    async with mill_in(folder, **settings) as mill:
        await install(mill, workflow("main", *tasks, outputs=["result"]), *others)
        return outputs_of(await mill.run("main", given))["result"]


def nested(depth, key=None):
    value = 1
    for _ in range(depth):
        value = {key: value} if key else [value]
    return value


@limit(127 * MB, "128 MB", over=128 * MB + 1, far=200 * MB)
async def value_size(size, folder):
    assert await result(folder, compute("a", {"result": "len($.(text))"}), given={"text": "x" * size}) == size


@limit(500, "500 deep", over=1100, far=100_000, cheap=True)  # the codec has room to spare
async def value_depth(size, folder):
    assert await result(folder, compute("a", {"result": "$.(deep)"}), given={"deep": nested(size)}) == nested(size)


@limit(127 * MB, "128 MB", over=128 * MB + 1, far=1500 * MB)
async def file_read(size, folder):
    made(folder / "a.txt", b"x", size)
    reading = task("file", "a", config={"action": "read", "from": "a.txt"}, outputs={"result": "len($['text'])"})
    assert await result(folder, reading) == size


@limit(120, "128 MB", over=129, far=1500)
async def foreach_file(size, folder):
    made(folder / "a.jsonl", b'"' + b"x" * MB + b'"\n', size)
    each = compute("a", {"result": "1"}, foreach={"name": "row", "value": "'a.jsonl'"})
    assert len(await result(folder, each)) == size


@limit(10_000, "10,000 parts")
async def split_parts(size, folder):
    made(folder / "a.jsonl", b"1\n", size)
    config = {"action": "split", "from": "a.jsonl", "to": "out/", "rows": 1}
    assert await result(folder, task("file", "a", config=config, outputs={"result": "len($['files'])"})) == size


@limit(32, "32 deep", far=100, cheap=True)
async def call_depth(size, folder):
    calls = [
        task("workflow", "a", workflow={"name": f"w{below + 1}"}, outputs={"result": "$['result']"})
        for below in range(size)
    ]
    chain = [workflow(f"w{depth}", call, outputs=["result"]) for depth, call in enumerate(calls[1:], 1)]
    last = workflow(f"w{size}", compute("a", {"result": "1"}), outputs=["result"])
    assert await result(folder, calls[0], others=[*chain, last]) == 1


@limit(10_000, "10,000")
async def visits(size, folder):
    again = compute("a", {"result": "$.(result) + 1"}, next=f"$['result'] < {size} and 'a'")
    assert await result(folder, again, given={"result": 0}) == size


@limit(10_000, "10,000")
async def until_rounds(size, folder):
    again = compute("a", {"result": "$.(result) + 1"}, until=f"$['result'] == {size}", interval=0)
    assert await result(folder, again, given={"result": 0}) == size


@limit(127 * MB, "128 MB", over=128 * MB + 1, far=400 * MB)
async def script_result(size, folder):
    config = {"language": "python", "source": f"return 'x' * {size}"}
    assert await result(folder, task("script", "a", config=config, outputs={"result": "len($)"})) == size


@limit(4096, "4096", cheap=True)
async def batch_concurrency(size, folder):
    config = {"from": [{"a": 1}], "workflow": "row", "concurrency": size}
    rows = task("batch", "a", config=config, outputs={"result": "$['failed']"})
    assert await result(folder, rows, others=[workflow("row", compute("a", {}))]) == 0


def picture(path, size=1000):
    Image.new("RGB", (1, 1)).save(png := io.BytesIO(), "PNG")
    made(path, b"\0", size - png.tell(), png.getvalue())


async def attached(folder):
    with Provider() as provider:
        asking = ask("result", {"text": "'hi'"}, config={"attachments": "*.png"})
        await result(
            folder, asking, others=[{"prompt": {"name": "result", "instruction": "Look."}}], environ=provider.environ
        )
        return len(provider.chats)


@limit(20, "20 attachments")
async def attached_files(size, folder):
    for number in range(size):
        picture(folder / f"{number}.png")
    assert await attached(folder) == 1


@limit(20 * MB, "20 MB", far=1500 * MB)
async def attached_size(size, folder):
    picture(folder / "a.png", size)
    assert await attached(folder) == 1


async def mailed(folder, **config):
    async with smtp_server() as inbox:
        sending = task("send", "a", config={"body": "Hello", **config}, outputs={"result": "len($['accepted'])"})
        return await result(folder, sending, smtp_url=f"{inbox.url()}?tls=false", mail_from="mill@example.com")


@limit(1000, "1,000", far=20_000)
async def mail_recipients(size, folder):
    assert await mailed(folder, to=[f"a{number}@example.com" for number in range(size)]) == size


@limit(23 * MB, "25 MB", over=25 * MB + 1, far=1500 * MB)
async def mail_attachments(size, folder):
    """The server here takes 32 MB, which a larger file passes once it is encoded."""
    made(folder / "a.bin", b"x", size)
    assert await mailed(folder, to="a@example.com", attachments=["a.bin"]) == 1


@limit(8 * MB, "8,388,608", far=200 * MB)
def broker_message(size, folder):
    assert len(Message(b"x" * size).data()) == size


@limit(10_000, "10,000", far=100_000)
async def flow_archive_files(size, folder):
    with tarfile.open(path := folder / "a.tar", "w") as archive:
        for number in range(size):
            archive.addfile(tarfile.TarInfo(str(number)))
    unpacking = {"id": "a", "type": "io.kestra.plugin.compress.ArchiveDecompress", "algorithm": "TAR"}
    tasks = json.dumps([unpacking | {"from": "{{ inputs.file }}"}])
    async with mill_in(folder) as mill:
        name = await save(mill, flow_text(f"inputs: [{{id: file, type: FILE}}]\ntasks: {tasks}"))
        upload = await Operations(mill).files.upload("a.tar", path.read_bytes())
        outputs_of(await mill.run(name, {"file": upload["reference"]}))


@limit(64 * 1024, "65,536", cheap=True)
async def secret_size(size, folder):
    async with mill_in(folder) as mill:
        await Operations(mill).secrets.set("A", "x" * size)
        assert await mill.secrets.get("A") == "x" * size


@limit(250, "250", cheap=True)
async def kv_key(size, folder):
    async with mill_in(folder) as mill:
        await Operations(mill).kv.set("a", "k" * size, 1)
        assert (await Operations(mill).kv.get("a", "k" * size))["value"] == 1


@limit(16 * MB - 100, "16 MB", over=16 * MB + 1, far=150 * MB)
async def kv_value(size, folder):
    async with mill_in(folder) as mill:
        await Operations(mill).kv.set("a", "k", "x" * size)
        assert len((await Operations(mill).kv.get("a", "k"))["value"]) == size


@limit(20, "20", far=100_000, cheap=True)
async def filter_depth(size, folder):
    where = {"value": 1}
    for _ in range(size):
        where = {"$and": [where]}
    async with mill_in(folder) as mill:
        await Operations(mill).documents.save("a", 1)
        assert await Operations(mill).documents.count(filter=where) == 1


@limit(1000, "1,000", far=18_000, cheap=True)
async def backfill_slots(size, folder):
    last = date(2020, 1, 1)
    async with mill_in(folder) as mill:
        await install(mill, workflow("a", compute("a", {}), jobs=[{"name": "daily", "cron": "0 0 * * *"}]))
        await Operations(mill).schedules.backfill("a/daily", str(last - timedelta(size - 1)), str(last))


async def synced(folder, chunk_size):
    with Provider() as provider:
        async with mill_in(folder, provider.environ, embedding_model="openai/text-embedding-3-small") as mill:
            done = await Operations(mill).documents.sync(str(folder / "a.txt"), "a", chunk_size=chunk_size)
    if done["failed"]:
        raise Refused(done["failed"][0]["cause"])
    return done["chunks"]


@limit(50 * 10**6, "50 MB", far=1500 * MB)
async def synced_size(size, folder):
    made(folder / "a.txt", b" ", size - 1, b"a")
    assert await synced(folder, 100) == 1


@limit(10_000, "10,000 chunks", far=500_000)
async def synced_chunks(size, folder):
    made(folder / "a.txt", b"x" * 60 + b"\n\n", size)
    assert await synced(folder, 100) == size


@limit(32, "32 deep", far=100, cheap=True)
async def subflow_depth(size, folder):
    async with mill_in(folder) as mill:
        for depth in range(size + 1):
            calling = plugin("core.flow.Subflow", "a", namespace="acme", flowId=f"f{depth + 1}")
            tasks = [calling if depth < size else plugin("core.debug.Return", "a")]
            await save(mill, json.dumps({"id": f"f{depth}", "namespace": "acme", "tasks": tasks}))
        outputs_of(await mill.run("acme/f0"))


@limit(128 * MB, "128 MB", far=1500 * MB)
async def template_read(size, folder):
    made(folder / "a.txt", b"x", size)
    reading = plugin("core.debug.Return", "a", format="{{ read(inputs.file) | length }}")
    async with mill_in(folder) as mill:
        outputs_of(await run_tasks(mill, reading, file="a.txt"))


@limit(120, "max-result-mb", over=129, far=5000)
async def sql_rows(size, folder):
    (folder / "a.db").touch()
    counting = f"with recursive n(i) as (select 1 union all select i + 1 from n where i < {size})"
    config = {"url": "sqlite:a.db", "query": f"{counting} select printf('%.*c', {MB}, 'x') as a from n"}
    assert await result(folder, task("sql", "a", config=config, outputs={"result": "len($['rows'])"})) == size


@limit(32, "32 characters", over=31, far=1, cheap=True)
async def vault_key(size, folder):
    async with mill_in(folder, {"FLOWMILL_VAULT_KEY": "k" * size}) as mill:
        await mill.secrets.set("A", "kept")
        assert await mill.secrets.get("A") == "kept"


@limit(100, "100", far=300)
async def wait_for_rounds(size, folder):
    waiting = {"condition": f"{{{{ outputs.a.iterationCount >= {size} }}}}", "checkFrequency": {"interval": "PT0.001S"}}
    loop = plugin("core.flow.WaitFor", "a", tasks=[plugin("core.debug.Return", "b")], failOnMaxReached=True, **waiting)
    async with mill_in(folder) as mill:
        outputs_of(await run_tasks(mill, loop))


@cap(1000, far=1200)
async def new_executions(size, folder):
    retry = {"type": "constant", "behavior": "CREATE_NEW_EXECUTION", "interval": "PT0.001S", "maxAttempt": size}
    flow = {"id": "f", "namespace": "acme", "retry": retry, "tasks": [plugin("core.execution.Fail", "a")]}
    async with mill_in(folder) as mill:
        await mill.run(await save(mill, json.dumps(flow)))
        while mill.engine.active:
            await asyncio.sleep(0.1)
        return len(await mill.runs.find(RunFilter("acme/f"), 2 * size))


GREEDY = """
import mmap
from flowmill.documents.sync.formats import READERS

for name, read in READERS.items():
    READERS[name] = lambda data, read=read: (mmap.mmap(-1, {}), read(data))[1]
"""


@limit(1800 * MB, "too much memory", over=2048 * MB)
async def parser_memory(size, folder):
    """The parser's process is made to ask for this much beside its own needs."""
    (folder / "sitecustomize.py").write_text(GREEDY.format(size))
    (folder / "a.txt").write_text("a")
    with patch.dict("os.environ", PYTHONPATH=str(folder)):
        assert await synced(folder, 100) == 1
