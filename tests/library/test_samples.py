"""A built-in template that is installed, and not copied, reads its sample files."""

import shutil

import pytest

from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.app.settings import load_settings
from flowmill.core.caller import Caller
from flowmill.files.bounds import Bounds, real
from flowmill.files.local import stamps_in
from flowmill.files.source import Access
from flowmill.gallery.library import builtin_templates
from tests.support.definitions import install, task, workflow
from tests.support.provider import Provider

ORDER = {"customer": "bakery@example.com", "number": 1002}
FIRST_RUNS = [
    ("support-bot", "support", {"question": "How long does flour keep?"}),
    ("support-bot", "find-order", ORDER),
    ("media-monitoring", "watch-feeds", {}),
    ("lead-extraction", "collect-leads", {}),
    ("scheduled-digest", "draft-digest", {}),
    ("xml-to-sql", "import-orders", {}),
    ("s3-batch-inference", "s3-batch-inference", {"mode": "direct"}),
]


@pytest.mark.parametrize("has_project", [True, False])
async def test_each_runs_after_an_install_and_leaves_its_samples_alone(tmp_path, has_project):
    (project := tmp_path / "project").mkdir()
    with Provider() as provider:
        async with Flowmill(tmp_path / "home", project if has_project else None, environ=provider.environ) as mill:
            for template, name, inputs in FIRST_RUNS:
                before = stamps_in(builtin_templates()[template])
                await mill.install(template)
                run = await mill.run(name, inputs)
                assert (name, run.state, run.error) == (name, "success", None)
                assert stamps_in(builtin_templates()[template]) == before
    written = {path.name for path in (project.iterdir() if has_project else tmp_path.glob("home/runs/*/*"))}
    assert {"mentions.csv", "leads.csv", "orders.db", "results"} <= written


async def test_the_projects_file_takes_the_samples_place(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/orders.csv").write_text("number,customer,status\n1002,bakery@example.com,mine\n")
    async with Flowmill(project=tmp_path, environ={}) as mill:
        await mill.install("support-bot")
        assert (await mill.run("find-order", ORDER)).outputs["order"]["status"] == "mine"


async def test_an_edit_keeps_them(tmp_path):
    source = (builtin_templates()["support-bot"] / "workflows/find-order.yml").read_text()
    async with Flowmill(tmp_path, environ={}) as mill:
        await mill.install("support-bot")
        await Operations(mill).definitions.save(source.replace("Find an order", "Look an order up"))
        run = await mill.run("find-order", ORDER)
    assert (run.revision, run.state) == (2, "success")


async def test_no_other_definition_reads_them(tmp_path):
    copy = shutil.copytree(builtin_templates()["support-bot"], tmp_path / "support-bot")
    async with Flowmill(tmp_path / "a", environ={}) as mill:
        await mill.install(copy)
        assert (await mill.run("find-order", ORDER)).error.code == "file-not-found"
    async with Flowmill(tmp_path / "b", environ={}) as mill:
        await mill.install("support-bot")
        read = task("file", "read", config={"action": "read", "from": "data/orders.csv"})
        await install(mill, workflow("mine", read))
        assert (await mill.run("mine", {})).error.code == "file-not-found"


def test_they_open_nothing_else_and_cannot_be_written(tmp_path):
    def bounds(name):
        caller = type("Sampling", (Caller,), {"samples": name})()
        return Bounds(load_settings(tmp_path, environ={}), Access(lambda _: {}, caller))

    folder = real(builtin_templates()["support-bot"])
    own, sample = bounds("support-bot"), folder / "data/orders.csv"
    assert own.may_read(sample) and not own.may_write(sample)
    assert not own.may_read(folder / ".env") and not own.may_read(folder.with_name("xml-to-sql") / "README.md")
    assert not any(bounds(name).may_read(sample) for name in ("", ".", "..", "*", str(folder)))
