"""Each template's own tests pass, and notice when its logic is broken."""

import pytest

from flowmill import Flowmill
from flowmill.app.scaffold import make_project
from flowmill.gallery.library import builtin_templates
from flowmill.testing.runner import run_tests
from flowmill.triggers.sources import schedules_of
from tests.support.provider import Provider

# The template, a definition's file, a text in it, what takes its place, and words of the test that must then fail.
MISTAKES = [
    ("chat-completions", "chat-completions", "$.get('snippets') or None", "None", "nearest"),
    ("chat-completions", "load-snippets", "bulk-update", "bulk-save", "twice"),
    ("knowledge-base", "ask", "not $.get('loaded')", "$.get('loaded')", "first question"),
    ("knowledge-base", "load-folder", "'knowledge-passage'", "'passage'", "in the folder"),
    ("knowledge-base", "load-text", "'$gte'", "'$gt'", "replaces"),
    ("lead-extraction", "check-lead", "'email', 'phone'", "'email'", "dropped"),
    ("lead-extraction", "collect-leads", " if each['is_lead']", "", "only leads"),
    ("media-monitoring", "watch-feeds", "item['link'] not in $.get('seen')", "True", "second run"),
    ("media-monitoring", "watch-feeds", "== 'negative'", "!= 'neutral'", "bad news"),
    ("s3-batch-inference", "agents/s3-batch-inference", "$['record']", "false", "second run"),
    ("scheduled-digest", "daily-digest", "$.get('approved', False)", "$.get('approved', True)", "silence"),
    ("scheduled-digest", "draft-digest", "> $.(after)", ">= $.(after)", "approved digest"),
    ("support-bot", "find-order", " and row['customer'] == $.(customer)", "", "stays hidden"),
    ("support-bot", "support", "approve: true", "approve: false", "is refused"),
    ("support-bot", "support", "[$.get('customer'), $.get('thread_id')]", "[$.get('thread_id')]", "thread"),
    ("xml-to-sql", "import-orders", "where number in", "where number not in", "twice"),
    ("xml-to-sql", "import-orders", "round(float(", "int(float(", "twice"),
]


@pytest.mark.parametrize("template", builtin_templates())
def test_a_templates_tests_pass(template):
    results = list(run_tests([template]))
    assert results and [(result.name, result.failures) for result in results if result.failures] == []


@pytest.mark.parametrize(("template", "name", "right", "wrong", "words"), MISTAKES)
def test_a_mistake_in_a_template_fails_its_test(tmp_path, template, name, right, wrong, words):
    make_project(template, tmp_path)
    [file] = (path for path in tmp_path.rglob(f"{name}.yml") if path.parent.name != "tests")
    assert file.read_text().count(right) == 1
    file.write_text(file.read_text().replace(right, wrong))
    [result] = run_tests([str(tmp_path)], words)
    assert result.failures


def test_every_template_is_broken_on_purpose():
    assert {template for template, *_ in MISTAKES} == builtin_templates().keys()


@pytest.mark.parametrize("template", builtin_templates())
async def test_a_new_project_is_strictly_valid(tmp_path, template):
    make_project(template, tmp_path / "project")
    async with Flowmill(tmp_path / "home", environ={}) as mill:
        assert await mill.validate([tmp_path / "project"], strict=True) == []


async def test_the_templates_install_side_by_side_and_start_nothing(tmp_path):
    with Provider() as provider:
        async with Flowmill(tmp_path, environ=provider.environ) as mill:
            for template in builtin_templates():
                installed = await mill.install(template)
                assert not installed.replaced and not installed.warnings
            stored = [each for kind in ("workflow", "agent") for each in await mill.store.definitions.current(kind)]
    schedules = [schedule for definition in stored for schedule in schedules_of(definition)]
    assert schedules and all(schedule.off for schedule in schedules)
    assert provider.requests == []
