import io
import itertools
import zipfile
from datetime import timedelta

import pytest

from flowmill import Flowmill
from flowmill.core.run import State
from flowmill.formats.flow.storage import locate
from tests.support.api import Reply
from tests.support.crash import Crash
from tests.support.definitions import install
from tests.support.s3 import s3  # noqa: F401


def step(kind, id, **properties):
    kind = kind if kind.startswith(("aws.", "compress.")) else f"core.{kind}"
    return {"id": id, "type": f"io.kestra.plugin.{kind}", **properties}


async def run(mill, *tasks, show="", namespace="a.b", **keys):
    """A flow of these tasks, whose output `shown` is the template `show`."""
    outputs = [{"id": "shown", "type": "STRING", "value": show}] if show else []
    await install(mill, {"id": "f", "namespace": namespace, "tasks": list(tasks), "outputs": outputs, **keys})
    return await mill.run(f"{namespace}/f")


async def shown(mill, *tasks, **keys):
    done = await run(mill, *tasks, **keys)
    assert done.error is None
    return done.outputs["shown"]


async def test_a_request_sends_its_body_as_written_and_gives_text(mill, api):
    api.on("POST /", Reply({"id": 1}, 201, {"X-Left": "3"}))
    await mill.secrets.set("a.PASS", "open-sesame")
    options = {"basicAuthUser": "ada", "basicAuthPassword": "{{ secret('PASS') }}"}
    call = step("http.Request", "r", uri=api.url, method="POST", body='{"n":  {{ 1 + 1 }}}', options=options)
    show = "{{ outputs.r.code }} {{ outputs.r.headers['x-left'] }} {{ outputs.r.body }}"
    assert await shown(mill, call, show=show) == '201 ["3"] {"id": 1}'
    (sent,) = api.requests
    assert (sent.body, sent.headers["Content-Type"]) == (b'{"n":  2}', "application/json")
    assert sent.headers["Authorization"] == "Basic YWRhOm9wZW4tc2VzYW1l"


async def test_an_error_status_fails_unless_allowed_and_a_restart_asks_again(mill, api):
    api.on("GET /", Reply("sorry", 404), Reply("sorry", 404), "found")
    show = "{{ outputs.r.code }} {{ outputs.r.body }}"
    assert await shown(mill, step("http.Request", "r", uri=api.url, allowFailed=True), show=show) == "404 sorry"
    failed = await run(mill, step("http.Request", "r", uri=api.url), show=show)
    assert failed.error.code == "http-error"
    assert (await (await mill.engine.resume(failed.id)).result()).outputs["shown"] == "200 found"


async def test_redirects_and_silence_follow_the_options(mill, api):
    api.on("GET /old", Reply(status=302, headers={"Location": "/slow"}))
    api.on("GET /slow", Reply("late", delay=5))
    stay = step("http.Request", "r", uri=f"{api.url}/old", options={"followRedirects": False})
    assert await shown(mill, stay, show="{{ outputs.r.code }}") == "302"
    hasty = await run(mill, step("http.Request", "r", uri=f"{api.url}/old", options={"readTimeout": "PT0.1S"}))
    assert (hasty.error.code, len(api.requests)) == ("connector-timeout", 3)


async def test_a_download_is_stored_and_can_be_sent_on_as_a_file(mill, api):
    api.on("GET /", Reply("a,b\n", headers={"Content-Disposition": 'attachment; filename="../rows.csv"'}))
    api.on("POST /", "")
    form = {"file": "{{ outputs.d.uri }}", "note": "a&b"}
    tasks = [
        step("http.Download", "d", uri=api.url),
        step("http.Request", "m", uri=api.url, method="POST", contentType="multipart/form-data", formData=form),
        step("http.Request", "u", uri=api.url, method="POST", formData={"note": "a&b"}),
    ]
    show = "{{ outputs.d.length }} {{ fileSize(outputs.d.uri) }} {{ read(outputs.d.uri) }}"
    assert await shown(mill, *tasks, show=show) == "4 4 a,b\n"
    assert b'filename="rows.csv"' in api.requests[1].body
    assert (b"a,b\n" in api.requests[1].body, api.requests[2].body) == (True, b"note=a%26b")
    assert (await run(mill, step("http.Download", "d", uri=api.url, method="POST"))).error.code == "empty-reply"


async def test_keys_keep_their_types_and_are_read_by_child_namespaces(mill):
    tasks = [
        step("kv.Set", "list", key="k1", value="{{ [1, 2] }}", ttl="P1D"),
        step("kv.Set", "span", key="k2", value="PT1H", kvType="DURATION"),
        step("kv.Set", "text", key="other", value="{{ 1 }}{{ 2 }}"),
        step("kv.GetKeys", "keys", prefix="k"),
    ]
    assert await shown(mill, *tasks, namespace="a", show="{{ outputs.keys.keys }} {{ kv('k2') }}") == '["k1","k2"] PT1H'
    values = [(await mill.services.kv.get("a", key)).value for key in ("k1", "k2", "other")]
    assert values == [[1, 2], timedelta(hours=1), "12"]
    tasks = [step("kv.Get", "g", key="k1"), step("kv.Delete", "d", key="k1")]
    show = "{{ outputs.g.value }} {{ outputs.d.deleted }} [{{ kv('k1', 'a.b') }}] {{ kv(key='other', namespace='a') }}"
    assert await shown(mill, *tasks, show=show) == "[1,2] false [] 12"


@pytest.mark.parametrize(
    ("task", "code"),
    [
        (step("kv.Set", "t", key="k", value="x", overwrite=False), "key-exists"),
        (step("kv.Set", "t", key="k", value="x", kvType="NUMBER"), "bad-value"),
        (step("kv.Get", "t", key="none", errorOnMissing=True), "unknown-key"),
        (step("kv.Delete", "t", key="none", errorOnMissing=True), "unknown-key"),
        (step("state.Get", "t", errorOnMissing=True), "unknown-state"),
        (step("log.Fetch", "t", executionId="none"), "unknown-run"),
        (step("storage.LocalFiles", "t"), "no-working-directory"),
        (step("storage.Write", "t", content="{{ read('kestra:///../flowmill.db') }}"), "unknown-file"),
    ],
    ids=lambda value: value if isinstance(value, str) else value["type"],
)
async def test_a_task_that_cannot_do_its_work_says_why(mill, task, code):
    await mill.store.commit(mill.services.kv.setting("a.b", "k", "before"))
    assert (await run(mill, task)).error.code == code
    assert (await mill.services.kv.get("a.b", "k")).value == "before"


async def test_a_count_is_raised_once_though_its_run_is_restarted(mill, api):
    api.on("GET /", Reply(status=400), "")
    count = step("kv.Set", "count", key="n", value="{{ (kv('n') ?? 0) + 1 }}")
    failed = await run(mill, count, step("http.Request", "r", uri=api.url))
    assert (await (await mill.engine.resume(failed.id)).result()).state is State.SUCCESS
    assert (await mill.services.kv.get("a.b", "n")).value == 1


async def test_each_write_happens_once_whichever_commit_the_process_dies_at(tmp_path, api, outside):
    api.on("*", "")
    tasks = []
    for n in range(2):
        tasks += [
            step("kv.Set", f"count{n}", key="n", value="{{ (kv('n') ?? 0) + 1 }}"),
            step("http.Request", f"call{n}", uri=f"{api.url}/{n}"),
        ]
    for after in itertools.count(1):
        api.requests.clear()
        async with Flowmill(tmp_path / str(after), environ={}) as mill:
            await install(mill, {"id": "f", "namespace": "a", "tasks": tasks})
            await Crash(mill, after, outside).during(mill.run("a/f"))
        async with Flowmill(tmp_path / str(after), environ={}) as mill:
            unfinished = await mill.runs.unfinished()
            for each in unfinished:
                assert (await (await mill.engine.resume(each.id)).result()).state is State.SUCCESS
            assert (await mill.services.kv.get("a", "n")).value == 2
        # Only a call in flight is repeated, and under the same key.
        assert len(api.requests) <= 3
        assert len({request.headers["Idempotency-Key"] for request in api.requests}) == 2
        if not unfinished:
            break
    assert after > 2


async def test_state_is_merged_by_parallel_tasks_and_outlasts_the_run(mill):
    sets = [step("state.Set", f"s{n}", data={"seen": {f"n{n}": n}}) for n in range(3)]
    await run(mill, step("flow.Parallel", "all", tasks=sets))
    tasks = [step("state.Get", "before"), step("state.Delete", "d"), step("state.Get", "after")]
    show = "{{ outputs.before.data.seen | length }} {{ outputs.d.deleted }} {{ outputs.after.count }}"
    assert await shown(mill, *tasks, show=show) == "3 true 0"


async def test_local_files_pass_through_a_working_directory(mill):
    inner = [
        step("storage.LocalFiles", "put", inputs={"out/a.txt": "{{ outputs.w.uri }}", "b.txt": "b"}),
        step("storage.LocalFiles", "take", outputs=["out/*"]),
    ]
    tasks = [step("storage.Write", "w", content="é", extension=".txt"), step("flow.WorkingDirectory", "d", tasks=inner)]
    show = "{{ outputs.take.uris | keys }} {{ read(outputs.take.uris['out/a.txt']) }}"
    assert await shown(mill, *tasks, show=show) == '["out/a.txt"] é'


async def test_logs_are_fetched_by_task_and_level(mill):
    tasks = [
        step("log.Log", "one", message="first", level="WARN"),
        step("log.Log", "two", message="second"),
        step("log.Fetch", "f", level="WARN", tasksId=["one", "two"]),
        step("execution.Fail", "bad", errorMessage="broke"),
    ]
    errors = "{% for line in errorLogs() %}{{ line.taskId }}: {{ line.message }}{% endfor %}"
    handler = step(
        "kv.Set", "e", key="k", value="{{ outputs.f.size }} {{ fromIon(read(outputs.f.uri)).message }} " + errors
    )
    await run(mill, *tasks, errors=[handler])
    assert (await mill.services.kv.get("a.b", "k")).value == "1 first bad: broke"


async def test_templates_read_their_namespaces_files_and_variables(tmp_path):
    (folder := tmp_path / "project/_files/a").mkdir(parents=True)
    (folder / "q.sql").write_bytes("\ufeffselect 1".encode())
    namespaces = {"a": {"variables": {"zone": "eu", "tier": "low"}}}
    async with Flowmill(tmp_path / "home", tmp_path / "project", {}, namespaces=namespaces) as mill:
        task = step("debug.Return", "r", format="{{ read('q.sql') }}, {{ read(fileURI('q.sql')) }}")
        show = "{{ outputs.r.value }}, {{ vars.zone }} {{ vars.tier }}"
        assert await shown(mill, task, show=show, variables={"tier": "own"}) == "select 1, select 1, eu own"


async def test_stored_files_expire_with_their_run(mill):
    uri = await shown(mill, step("storage.Write", "w", content="x"), show="{{ outputs.w.uri }}")
    path = locate(mill.settings.home, uri)
    await mill.runs.prune(1e-12, 0)
    assert not path.exists()


async def test_a_zip_is_unpacked_and_goes_to_s3_and_back(mill, api, s3):  # noqa: F811
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("../rows.csv", "a,b")
    api.on("GET /", data.getvalue(), b"no zip")
    given = s3.variables
    place = {"bucket": s3.name, "key": "in/rows.csv", "endpointOverride": s3.endpoint}
    place |= {"accessKeyId": given["access_key_id"], "secretKeyId": given["secret_access_key"]}
    tasks = [
        step("http.Download", "d", uri=api.url),
        step("compress.ArchiveDecompress", "z", algorithm="ZIP", **{"from": "{{ outputs.d.uri }}"}),
        step("aws.s3.Upload", "up", **place, **{"from": "{{ outputs.z.files['../rows.csv'] }}"}),
        step("aws.s3.Download", "down", **place),
    ]
    assert (await shown(mill, *tasks, show="{{ read(outputs.down.uri) }}"), s3.get("in/rows.csv")) == ("a,b", b"a,b")
    assert (await run(mill, *tasks)).error.code == "damaged-file"
