"""Where only the start is shown or looked at."""

import json
import subprocess
import sys

from flowmill.app.operations import Operations
from flowmill.app.previews import preview_of
from flowmill.core.problem import FlowmillError
from flowmill.formats.workflow import read_definitions
from tests.limits.limit import MB, Refused, cap, limit, made, mill_in
from tests.limits.rows import rows_of
from tests.limits.runs import result
from tests.support.definitions import compute, install, task, workflow, write
from tests.support.evals import guess, write_eval, write_rows
from tests.support.provider import Provider
from tests.support.server import served


@cap(50, far=10**7, cheap=True)
def preview_rows(size, folder):
    shown = preview_of(made(folder / "a.csv", b"x,y\n", size, b"a,b\n"))
    assert shown["cut"] == (len(shown["rows"]) < size)
    return len(shown["rows"])


@cap(50_000, far=1500 * MB, cheap=True)
def preview_text(size, folder):
    shown = preview_of(made(folder / "a.txt", b"x", size))
    assert shown["cut"] == (len(shown["text"]) < size)
    return len(shown["text"])


@limit(32 * 1024 - 10, "by its size", over=32 * 1024)
async def shown_value(size, folder):
    async with mill_in(folder) as mill:
        await install(mill, workflow("a", compute("a", {"text": f"'x' * {size}"}), outputs=["text"]))
        run, runs = await mill.run("a"), Operations(mill).runs
        assert (await runs.get(run.id, whole=True))["outputs"]["text"] == "x" * size
        if (await runs.get(run.id))["outputs"]["text"] != "x" * size:
            raise Refused("shown by its size")


@cap(200)
async def logged_children(size, folder):
    calling = task("workflow", "a", workflow={"name": "b"}, foreach={"name": "n", "value": f"list(range({size}))"})
    async with mill_in(folder) as mill:
        await install(mill, workflow("a", calling), workflow("b", compute("a", {})))
        return len(await mill.runs.family((await mill.run("a")).id)) - 1


def mistakes(count):
    return json.dumps(workflow("a", *(task("expresion", f"a{number}") for number in range(count))))


@cap(100)
def errors_read(size, folder):
    return len(read_definitions(mistakes(size), "a.yml")[1])


@cap(100)
async def problems_answered(size, folder):
    async with served(folder) as server:
        reply = await server.http.post(
            "/api/runs", json={"name": "a"} | dict.fromkeys(map(str, range(size - 1))) | {"wait": []}
        )
    return len(reply.json()["problems"])


@cap(1000, far=2000)
async def differing_rows(size, folder):
    write_rows(folder, size, lambda number: "odd")
    write_eval(folder, "badly")
    with Provider(guess) as provider:
        async with mill_in(folder, provider.environ) as mill:
            evals = Operations(mill).evals
            run = await evals.start("parity")
            return len((await evals.rows(run["id"], limit=2 * size))["rows"])


@limit(20, "not passed over", far=90, cheap=True)
def title_rows(size, folder):
    path = made(folder / "a.csv", b"A note\n", size, after=b"name,age,city\n" + b"ann,3,Rome\n" * 200)
    if [*rows_of(path)] != [{"name": "ann", "age": "3", "city": "Rome"}] * 200:
        raise Refused("not passed over")


@limit(1000, "in one column")
async def spread_fields(size, folder):
    row = dict.fromkeys(map(str, range(size)), 1)
    (folder / "a.jsonl").write_text(json.dumps(row))
    rows = task("batch", "a", config={"from": "a.jsonl", "to": "b.csv", "workflow": "row"})
    await result(folder, rows, others=[workflow("row", compute("a", {}))])
    (written,) = rows_of(folder / "b.csv", header=True)
    if "input" in written:
        assert json.loads(written["input"]) == row
        raise Refused("in one column")
    assert len(written) > size


@limit(64 * MB, "there is no file")
def file_for_a_test(size, folder):
    with (folder / "a.bin").open("wb") as file:
        file.truncate(size)
    (folder / "flowmill.yml").touch()
    write(folder, workflow("a", task("file", "a", config={"action": "copy", "from": "a.bin", "to": "b.bin"})))
    write(folder / "tests", {"tests": [{"name": "it runs", "workflow": "a"}]})
    done = subprocess.run([sys.executable, "-m", "flowmill", "test"], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise Refused(done.stdout + done.stderr)


@limit(1000, "not in the sample", far=3000)
async def sampled_rows(size, folder):
    """Only the last row has an answer."""
    (folder / "a.jsonl").write_text("{broken\n" * (size - 1) + '{"a": 1}\n')
    rows = task("batch", "a", config={"from": "a.jsonl", "format": "jsonl", "workflow": "row"})
    async with mill_in(folder) as mill:
        await install(mill, workflow("row", compute("a", {})), workflow("a", rows))
        if not (sample := await Operations(mill).batches.sample((await mill.run("a")).id)):
            raise Refused("not in the sample")
    assert [row["index"] for row in sample] == [size - 1]


@limit(100, "was not seen", far=5000, cheap=True)
def delimiter_rows(size, folder):
    """Only the last row shows that semicolons part the cells."""
    path = made(folder / "a.csv", b"x,y;z\n", size - 2, b"a,b;c\n", b"x;z\n")
    try:
        rows = [*rows_of(path, header=True)]
    except FlowmillError as error:
        assert error.code == "ambiguous-file"
        raise Refused("the last row was not seen") from None
    assert len(rows) == size - 1 and rows[-1] == {"a,b": "x", "c": "z"}
