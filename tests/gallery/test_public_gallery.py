import json

import pytest

from flowmill.app.mill import Flowmill
from flowmill.core.problem import Invalid
from flowmill.models import is_model_connector
from tests.support.needs import shared

GALLERY = shared("corpus/gallery")
DEFECTS = {name: entry["defects"] for name, entry in json.loads(shared("corpus/gallery.json").read_text()).items()}
FORGIVEN = {"workflows/chat-reasoning.yml: syntax error in workflow.tasks[0].condition"}  # `!==` is read as `!=`


@pytest.mark.parametrize("template", [name for name, defects in DEFECTS.items() if not defects])
async def test_a_sound_template_installs_as_it_is_and_again_without_change(mill, template):
    first = await mill.install(GALLERY / template)
    version, documents = await mill.store.definitions.version(), await mill.store.documents.count({})
    second = await mill.install(GALLERY, template=template)

    assert {saved.change for saved in first.definitions} == {"added"}
    assert second.definitions == [saved._replace(change="unchanged") for saved in first.definitions]
    assert await mill.store.definitions.version() == version
    assert await mill.store.documents.count({}) == documents == len(first.documents)


@pytest.mark.parametrize("template", [name for name, defects in DEFECTS.items() if defects])
async def test_each_defect_of_a_template_is_reported_by_file_and_line(mill, template):
    try:
        problems = (await mill.install(GALLERY / template)).warnings
    except Invalid as refusal:
        problems = refusal.problems
        assert await mill.store.definitions.version() == 0

    assert all(problem.at.file and problem.at.line for problem in problems)
    assert problems
    defects = [d for d in DEFECTS[template] if d not in FORGIVEN and not is_model_connector(undefined(d))]
    assert [defect for defect in defects if not any(reports(p, defect) for p in problems)] == []


def reports(problem, defect):
    """Defects read `missing file PATH`, `PATH: fault`, `KIND NAME: fault` or just the fault."""
    if defect.startswith("missing file "):
        return problem.code == "file-not-found" and defect.removeprefix("missing file ") in problem.cause
    subject, _, fault = defect.rpartition(": ")
    if subject.endswith(".yml") and not problem.at.file.endswith(subject):
        return False
    if fault.endswith(" is defined nowhere"):
        return repr(undefined(fault)) in problem.cause
    word = next(w for w in ("syntax", "title", "workflows", "workflow-status", "filetype", "datasets") if w in fault)
    return word in str(problem)


def undefined(defect):
    return defect.rpartition(": ")[2].removesuffix(" is defined nowhere").partition(" ")[2]


async def test_the_whole_gallery_shares_one_home_exports_and_leaves_nothing_behind(mill, templates, tmp_path):
    sound = [name for name, defects in DEFECTS.items() if not defects]
    for template in sound:
        installed = await mill.install(GALLERY / template)
        assert (installed.previous_version, installed.removal.archived) == (None, [])
        assert len(installed.replaced) == sum(saved.change == "changed" for saved in installed.definitions)

    records = await mill.templates.installed()
    assert len(records) == len(sound)
    async with Flowmill(home=tmp_path, environ={}) as second:
        for record in records:
            copy = await second.install(await templates.export(record.name))
            exported = await second.templates.record(copy.template)
            assert record.definitions.items() <= exported.definitions.items()
            assert record.documents == exported.documents
    for record in records:
        await templates.uninstall(record.name, data=True)
    assert (await mill.store.definitions.current(), await mill.store.documents.count({})) == ([], 0)
