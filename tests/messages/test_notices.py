import asyncio
from pathlib import Path

import pytest
import yaml
from aiohttp import web

from flowmill.app.keeper import Keeper
from flowmill.app.operations import Operations
from flowmill.core.problem import Invalid
from flowmill.core.run import Origin
from flowmill.triggers import notices, notices_courier
from tests.support.control import fail, ran, wait
from tests.support.definitions import agent, compute, install, task, workflow, write
from tests.support.mail import eventually

FINE = compute("add", {"x": "1"})
OPS = "mailto:ops@example.com"


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(notices, "BEAT", 0.02)
    monkeypatch.setattr(notices_courier, "FIRST_PAUSE", 0.01)


async def shelved(opened):
    async with opened() as mill:
        return await mill.store.shelf(notices.SHELF).items()


async def test_a_failure_is_told_before_the_process_ends_and_holds_no_secret(opened, inbox):
    async with opened() as mill:
        await mill.secrets.set("KEY", "s3cret-key")
        broken = fail("load", "f'bad {$.(key)}'") | {"inputs": {"key": "$KEY"}}
        run = await ran(mill, FINE, broken, notify=[{"to": OPS, "text": "Call the desk"}])
        await ran(mill, FINE, notify=[{"to": OPS}])

    (mail,) = inbox.mails
    assert mail["subject"] == "Workflow main failed"
    for words in ("Call the desk", "task 'load' failed", "bad ***", f"flowmill runs show {run.id}"):
        assert words in mail.get_content()
    assert not await shelved(opened)


async def test_each_rule_hears_only_its_events_and_scope(opened, hook):
    scopes = ("scheduled", "manual", "all")
    rules = [{"events": ["success"], "scope": scope, "to": f"{hook.url}/{scope}"} for scope in scopes]
    async with opened() as mill:
        await install(mill, workflow("main", FINE, notify=[*rules, {"to": f"{hook.url}/failure"}]))
        await install(mill, agent("team", {"name": "main"}, notify=[{"events": "success", "to": f"{hook.url}/team"}]))
        by_hand, team = await mill.run("main"), await mill.run("team")
        timed = await (await mill.engine.start(None, "main", {}, Origin("scheduler"))).result()

    def heard(run):
        return sorted(post.path for post in hook.posts if post.body["run"] == run.id)

    assert (heard(by_hand), heard(timed), heard(team)) == (["/all", "/manual"], ["/all", "/scheduled"], ["/team"])
    assert len(hook.posts) == 6  # the agent's child too


async def test_a_run_is_told_of_as_late_while_it_goes_on_and_only_then(opened, hook):
    async with opened() as mill:
        await ran(mill, FINE, notify=[{"after": "1h", "to": hook.url}])
        await install(mill, workflow("slow", wait("nap", {"for": "1h"}), notify=[{"after": 0.2, "to": hook.url}]))
        active = await mill.start("slow")
        await eventually(lambda: hook.posts)

    assert [(post.body["event"], post.body["run"]) for post in hook.posts] == [("late", active.run.id)]
    assert not await shelved(opened)


async def test_a_target_that_is_down_is_tried_again_and_the_others_are_told_once(mill, hook, inbox):
    hook.answer = lambda request: web.Response(status=200 if hook.tries > 2 else 500)
    run = await ran(mill, FINE, notify=[{"events": ["success"], "to": [hook.url, OPS, "$UNSET"]}])
    await eventually(lambda: hook.posts)

    assert (run.state, hook.tries, len(inbox.mails)) == ("success", 3, 1)


async def test_notices_outlive_a_crash_and_two_servers_send_each_once(opened, hook):
    async def nothing(**_):
        pass

    async with opened() as mill:
        mill.notices._look = nothing  # as if it died right after each run's last commit
        await install(mill, workflow("main", fail("load"), notify=[{"to": hook.url}]))
        runs = await asyncio.gather(*(mill.run("main") for _ in range(40)))
    assert not hook.tries
    async with opened() as one, opened() as two, Keeper(one).working(), Keeper(two).working():
        await eventually(lambda: len(hook.posts) >= len(runs))

    assert sorted(post.body["run"] for post in hook.posts) == sorted(run.id for run in runs)


async def test_only_the_last_of_the_rescheduled_runs_is_a_failure(mill, hook):
    await ran(mill, fail("load"), retry={"attempts": 1, "reschedule": 0.01, "max-runs": 2}, notify=[{"to": hook.url}])
    await eventually(lambda: hook.posts and not mill.engine.active)

    assert [(await mill.store.runs.get(post.body["run"])).state for post in hook.posts] == ["failed"]


async def test_an_edit_to_a_project_file_is_told_even_if_it_removes_the_rule(opened, inbox, tmp_path):
    path = write(tmp_path / "project", workflow("main", FINE, notify=[{"events": ["save"], "to": OPS}]))
    for edited in (None, None, workflow("main", task("log", "say", config={"message": "private words"}))):
        if edited:
            write(tmp_path / "project", edited).replace(path)
        async with opened() as mill:
            await mill.sync()

    assert [mail["subject"] for mail in inbox.mails] == ["Workflow main was added", "Workflow main was changed"]
    text = inbox.mails[1].get_content()
    for words in ("Revision 2", path.name, "removed `notify`", "removed the task add", "added the task say"):
        assert words in text
    assert "private" not in text


async def test_a_run_without_notify_writes_nothing(mill):
    run = await ran(mill, fail("load"))

    assert mill.notices.noting(run) is None


@pytest.mark.parametrize(
    "rule",
    [
        {"events": ["failed"]},
        {"events": ["late"]},
        {"events": ["save"], "after": 5},
        {"to": "ops"},
        {"to": "$.(x)"},
        {"too": 1},
    ],
)
async def test_a_rule_that_would_stay_silent_is_refused(mill, rule):
    with pytest.raises(Invalid):
        await install(mill, workflow("main", FINE, notify=[rule]))


async def test_the_owner_hears_by_default_and_is_replied_to(opened, inbox):
    tell = task("send", "tell", config={"to": OPS, "body": "Hi"})
    source = yaml.dump(workflow("main", tell, notify=[{"events": ["save", "success"]}]))
    async with opened() as mill:
        await Operations(mill).users.save("ann@example.com", role="editor")
        token = await Operations(mill).users.issue("ann@example.com")
        await Operations(mill, await mill.users.authenticate(token["secret"])).definitions.save(source)
        await mill.run("main")

    by_subject = {mail["subject"]: mail for mail in inbox.mails}
    assert "saved by ann@example.com" in by_subject["Workflow main was added"].get_content()
    assert by_subject["Workflow main succeeded"].recipients == ["ann@example.com"]
    assert by_subject[None]["reply-to"] == "ann@example.com"


async def test_the_example_in_the_docs_runs(mill, inbox):
    page = (Path(__file__).parents[2] / "docs/messages.md").read_text()
    await install(mill, page.split("```yaml\n")[1].partition("```")[0])
    await mill.run("daily-report")

    assert (inbox.mails[0]["subject"], len(inbox.mails[0].recipients)) == ("Report for Sales", 3)
