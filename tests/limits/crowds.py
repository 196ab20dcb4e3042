"""How much goes on at once, and how much may wait."""

import asyncio
import json
import resource
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from flowmill.app.operations import Operations
from tests.limits.limit import MB, cap, limit, mill_in
from tests.limits.runs import outputs_of, result
from tests.support.definitions import install, task, workflow
from tests.support.flows import save
from tests.support.plugins import plugin, run_tasks
from tests.support.probe import Outside, probe
from tests.support.server import served


async def at_once(work, count, expected, release):
    """Lets `work` go only when `count()` has reached what is expected, and has had time to pass it."""
    working = asyncio.ensure_future(work)
    while count() < expected and not working.done():
        await asyncio.sleep(0.02)
    await asyncio.wait([working], timeout=1.5)
    peak = count()
    release()
    await working
    return peak


async def probes_at_once(work, size, most):
    (outside := Outside()).answering.clear()
    peak = await at_once(work, lambda: len(outside.in_flight), min(size, most), outside.answering.set)
    assert outside.calls == dict.fromkeys(range(size), 1)
    return peak


@cap(500)
async def runs_at_once(size, folder):
    async with mill_in(folder) as mill:
        await install(mill, workflow("a", probe("a", "$.get('n')")))
        return await probes_at_once(asyncio.gather(*(mill.run("a", {"n": n}) for n in range(size))), size, 500)


@cap(16)
async def items_at_once(size, folder):
    loop = {"name": "n", "value": f"list(range({size}))", "concurrent": True}
    return await probes_at_once(result(folder, probe("result", "$.get('n')", foreach=loop)), size, 16)


@cap(64)
async def rows_at_once(size, folder):
    rows = task("batch", "a", config={"from": [{"n": n} for n in range(size)], "workflow": "row"})
    return await probes_at_once(result(folder, rows, others=[workflow("row", probe("a", "$.get('n')"))]), size, 64)


async def queue_up(folder, inputs):
    """Behind one run that holds the only place. All that were accepted run once, though one more is refused."""
    (outside := Outside()).answering.clear()
    async with served(folder, max_runs=1) as server:
        await install(mill := server.mill, workflow("a", probe("a", "$.get('n')")))
        started = []
        try:
            for n, given in enumerate(inputs):
                started.append(await Operations(mill).runs.begin("a", {"n": n, **given}))
                await started[-1].saved()
        finally:
            outside.answering.set()
            while mill.engine.active:
                await asyncio.sleep(0.02)
            assert outside.calls == dict.fromkeys(range(len(started)), 1)


@limit(2000, "max-queued")
async def runs_waiting(size, folder):
    await queue_up(folder, [{}] * (1 + size))


@limit(200, "max-queued")
async def turns_waiting(size, folder):
    await queue_up(folder, [{"thread_id": "t"}] * (1 + size))


@limit(1000, "max-queued", over=1080)
async def inputs_waiting(size, folder):
    await queue_up(folder, [{"text": "x" * 20 * MB}] * (size // 20))


@asynccontextmanager
async def held_calls():
    """Gives a URL, and `at_once` for the calls to it."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    paths, answering = [], asyncio.Event()

    async def handler(request):
        paths.append(request.path)
        await answering.wait()
        return web.Response()

    async def peak(work, size, most):
        found = await at_once(work, paths.__len__, min(size, most), answering.set)
        assert len(paths) == size
        return found

    async with RawTestServer(handler) as server:
        yield str(server.make_url("/")), peak


@cap(256)
async def flow_batches_at_once(size, folder):
    (folder / "a.txt").write_text("a\n" * size)
    each = {"items": "{{ inputs.file }}", "batch": {"rows": 1}, "namespace": "acme", "flowId": "child"}
    async with held_calls() as (url, peak), mill_in(folder) as mill:
        child = {"id": "child", "namespace": "acme", "tasks": [plugin("core.http.Request", "a", uri=url)]}
        await save(mill, json.dumps(child))
        return await peak(run_tasks(mill, plugin("core.flow.ForEachItem", "a", **each), file="a.txt"), size, 256)


@cap(10_000, far=12_000)
async def flow_items_at_once(size, folder):
    """No item ends before the flow is cancelled, so each that has begun has logged a line."""
    body = [plugin("core.log.Log", "say", message="here"), plugin("core.flow.Sleep", "wait", duration="PT1H")]
    loop = plugin("core.flow.ForEach", "a", values=[*range(size)], concurrencyLimit=0, tasks=body)
    async with mill_in(folder) as mill:
        active = await mill.start(await save(mill, json.dumps({"id": "f", "namespace": "acme", "tasks": [loop]})))
        begun = before = 0
        while begun < min(size, 10_000) or begun > before:
            await asyncio.sleep(2)
            before, begun = begun, sum(line.message == "here" for line in await mill.store.runs.logs(active.run.id))
        await mill.runs.cancel(active.run.id)
        return begun


async def marks_at_once(folder, step, size, most, others=()):
    """`step` leaves a file in began/, and ends once there is a file `go`."""
    (began := folder / "began").mkdir()
    loop = {"name": "n", "value": f"list(range({size}))", "concurrent": size}

    async def work():
        async with mill_in(folder) as mill:
            for other in others:
                await mill.install(other)
            await install(mill, workflow("a", step | {"foreach": loop, "inputs": {"n": "$.get('n')"}}))
            outputs_of(await mill.run("a"))

    peak = await at_once(work(), lambda: len([*began.iterdir()]), min(size, most), (folder / "go").touch)
    assert len([*began.iterdir()]) == size
    return peak


@cap(64, extra_memory=1100 * MB)
async def scripts_at_once(size, folder):
    """Python 3.11 waits for each process on a thread, whose unused stack counts against the cap."""
    source = f"cd {folder}; touch began/$n; until [ -e go ]; do sleep 1; done"
    return await marks_at_once(folder, task("script", "a", config={"language": "shell", "source": source}), size, 64)


@cap(8)
async def connectors_at_once(size, folder):
    (kit := folder / "kit").mkdir()
    (kit / "a.yml").write_text("connector: {name: a, filetype: pyscript, filename: a.py}")
    (kit / "a.py").write_text(f"""
import pathlib, time
def go(request):
    pathlib.Path("{folder}/began", str(request["params"]["n"])).touch()
    while not pathlib.Path("{folder}/go").exists():
        time.sleep(0.05)
    return {{"status": True, "data": {{}}}}
""")
    step = task("connector", "a", connector={"name": "a", "command": "go"})
    return await marks_at_once(folder, step, size, 8, [kit / "a.yml"])
