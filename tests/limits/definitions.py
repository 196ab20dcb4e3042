"""docs/templates.md, docs/cli.md, and the limits on a definition's keys."""

import json
from zipfile import ZIP_DEFLATED, ZipFile

from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.cli.arguments import json_object
from flowmill.core.problem import refuse_errors
from flowmill.formats.workflow import read_definitions
from flowmill.formats.yaml import load_yaml
from flowmill.gallery.archive import unpack
from flowmill.gallery.bundle import Reader
from tests.limits.limit import MB, Refused, fill, limit, made, mill_in
from tests.support.definitions import compute, task, workflow, write

NOTHING = compute("nothing", {})


def bundle_of(path):
    refuse_errors((bundle := Reader().one(path)).problems)
    return bundle


def read(*tasks, **keys):
    definitions, problems = read_definitions(json.dumps(workflow("a", *tasks, **keys)), "a.yml")
    refuse_errors(problems)
    assert len(definitions) == 1


@limit(99 * MB, "100 MB", over=100 * MB, far=1500 * MB)
async def template_zip(size, folder):
    with ZipFile(path := folder / "a.zip", "w") as archive:
        archive.write(write(folder / ".made", workflow("a", NOTHING)), "a.yml")
        with archive.open("data", "w") as file:
            fill(file, b"x", size)
    async with mill_in(folder) as mill:
        await mill.install(path)
        assert not (await mill.run("a")).error


@limit(250 * MB, "250 MB", far=2000 * MB)
def template_unpacked(size, folder):
    with ZipFile(path := folder / "a.zip", "w", ZIP_DEFLATED, compresslevel=1) as zipped, zipped.open("a", "w") as file:
        fill(file, b"x", size)
    unpack(path.read_bytes(), folder)
    assert (folder / "a").stat().st_size == size


@limit(20_000, "20,000 files", far=400_000)
def template_files(size, folder):
    with ZipFile(path := folder / "a.zip", "w") as archive:
        for number in range(size):
            archive.writestr(str(number), "")
    unpack(path.read_bytes(), folder / "out")
    assert len([*(folder / "out").iterdir()]) == size


@limit(40, "40 deep", cheap=True)
def template_depth(size, folder):
    with ZipFile(path := folder / "a.zip", "w") as archive:
        archive.writestr(name := "/".join("a" * size), "text")
    unpack(path.read_bytes(), folder)
    assert (folder / name).read_text() == "text"


@limit(16 * MB, "16 MB", cheap=True)
def document_file(size, folder):
    made(folder / "a.txt", b"x", size)
    assert len(bundle_of(write(folder, {"documents": [{"name": "a", "filename": "a.txt"}]})).documents[0].value) == size


@limit(25, "250 MB", cheap=True)
def document_files(size, folder):
    made(folder / "a.txt", b"x", 10 * MB)
    entries = [{"name": f"a{number}", "filename": "a.txt"} for number in range(size)]
    assert len(bundle_of(write(folder, {"documents": entries})).documents) == size


@limit(32 * MB, "32 MB", far=1500 * MB)
def connector_file(size, folder):
    top = b"def go(request):\n    return {}\n#"
    made(folder / "a.py", b"x", size - len(top), top)
    path = write(folder, {"connector": {"name": "a", "filetype": "pyscript", "filename": "a.py"}})
    assert len(bundle_of(path).definitions[0].attachment) == size


@limit(32 * MB, "32 MB", far=200 * MB)
async def saved_attachment(size, folder):
    source = json.dumps({"connector": {"name": "a", "filetype": "pyscript", "filename": "a.py"}})
    async with mill_in(folder) as mill:
        await Operations(mill).definitions.save(
            source, attachment="def go(request):\n    return {}\n#".ljust(size, "x")
        )
        assert len((await mill.store.definitions.get("connector", "a")).attachment) == size


@limit(200_000, "200,000 files", far=200_100)
def folder_entries(size, folder):
    write(folder / "below", workflow("a", NOTHING))
    for number in range(size - 1):
        (folder / str(number)).touch()
    assert len(bundle_of(folder).definitions) == 1


@limit(128 * MB, "128 MB", far=1500 * MB)
def input_file(size, folder):
    path = made(folder / "a", b"x", size - 8, b'{"a":"', b'"}')
    assert len(json_object(f"@{path}", "--input")["a"]) == size - 8


@limit(200, "200", cheap=True)
def tool_rounds(size, folder):
    read(task("prompt", "a", tools=[{"workflow": "b"}], config={"max-rounds": size}))


@limit(200, "200", cheap=True)
def thread_history(size, folder):
    read(task("prompt", "a", config={"thread": "t", "history": size}))


@limit(3650, "ten years", over=3661, cheap=True)
def duration(size, folder):
    read(compute("a", {}, timeout=f"{size}d"))


@limit(3650, "ten years", over=3661, cheap=True)
def job_interval(size, folder):
    read(NOTHING, jobs=[{"name": "a", "interval": size * 86400}])


@limit(100, "100", cheap=True)
def job_name(size, folder):
    read(NOTHING, jobs=[{"name": "a" * size, "interval": 60}])


@limit(100, "100", cheap=True)
def queue_name(size, folder):
    read(NOTHING, queue="a" * size)


@limit(200_000, "200,000 values", far=2 * 10**6)
def yaml_values(size, folder):
    assert len(load_yaml(f"[{'1,' * (size - 1)}]", "a.yml").value) == size - 1  # the list is one too


@limit(5000, "5,000", far=50_000)
async def undeclared_entries(size, folder):
    write(folder / "project" / "below", workflow("a", NOTHING))
    for number in range(size - 1):
        (folder / "project" / str(number)).touch()
    async with Flowmill(folder / "home", folder / "project", {}) as mill:
        if warnings := await mill.sync():
            raise Refused(warnings[0])
        assert not (await mill.run("a")).error


@limit(15, "value of the secret", cheap=True)
async def exported_secret(size, folder):
    write(folder / "kit", workflow("a", NOTHING, description="s" * size, context_variables={"a": {"key": "$KEY"}}))
    async with Flowmill(folder / "home", None, {}) as mill:
        await mill.secrets.set("KEY", "s" * size)
        await mill.install(folder / "kit")
        (installed,) = await Operations(mill).templates.list()
        assert await Operations(mill).templates.export(installed["name"])
