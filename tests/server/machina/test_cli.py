"""Machina's own CLI, unmodified, against a real server. Only commands that talk to the server alone are used."""

import asyncio
import json
import shutil
import sys
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

import pytest

from tests.support.definitions import install, rest_connector
from tests.support.kits import committed, git_server
from tests.support.needs import missing, shared
from tests.support.provider import Say, instance
from tests.support.server import ADMIN_KEY


@pytest.fixture
async def machina(server, tmp_path):
    program = shutil.which("machina", path=Path(sys.executable).parent) or missing("machina-cli is not installed")
    home = tmp_path / "user"
    # Without these two the CLI asks GitHub for a newer version, and for a skill.
    (home / "mkn-constructor").mkdir(parents=True)
    (home / ".machina").mkdir()
    (home / ".machina/update_check.json").write_text('{"last_checked": 9999999999}')
    (home / ".machina/config.json").write_text(
        json.dumps({"client_api_url": server.url, "default_project_id": "local"})
    )
    environ = {"HOME": str(home), "MACHINA_API_URL": server.url, "COLUMNS": "200", "PYTHONUTF8": "1"}

    async def run(*arguments, code=0, key=ADMIN_KEY):
        """Gives what it printed; with `--json`, the value at the end of that."""
        streams = {"stdin": DEVNULL, "stdout": PIPE, "stderr": STDOUT}
        process = await asyncio.create_subprocess_exec(
            program, *map(str, arguments), cwd=home, env=environ | {"MACHINA_API_KEY": key}, **streams
        )
        said = (await process.communicate())[0].decode()
        assert (process.returncode, "Traceback" in said) == (code, False), said
        if "--json" not in arguments:
            return said
        return json.loads(said[min(said.index(mark) for mark in "[{" if mark in said) :])

    return run


async def test_the_cli_pushes_a_gallery_template_and_shows_what_it_installed(machina):
    assert "Successfully deployed" in await machina("template", "push", assistant())

    workflows, agents, agent, prompt, workflow = await asyncio.gather(
        machina("workflow", "list", "--limit", "3", "--page", "2"),
        machina("agent", "list"),
        machina("agent", "get", "machina-assistant-executor"),
        machina("prompt", "get", "machina-assistant-reasoning-prompt"),
        machina("workflow", "get", "machina-assistant-update", "--json"),
    )

    assert "machina-assistant-reasoning" in workflows
    assert "double" not in workflows
    assert "Machina Assistant - Chat Executor" in agents
    assert "inactive" in agent
    assert "Workflows (3)" in agent
    assert "machina-assistant-reasoning-prompt" in prompt
    assert workflow["inputs"]["document_id"] == "$.get('document_id')"


async def test_the_cli_runs_a_pushed_workflow_waiting_or_watching(machina, provider):
    await machina("template", "push", shared("corpus/gallery/agent-templates/article-summary"))
    provider.reply = Say("São Paulo won.", tokens=(30, 12))
    command = ("workflow", "run", "summarize-article", "article_text=It ended 2-1.")

    run, watched = await asyncio.gather(machina(*command, "--json"), machina(*command, "--async", "--watch"))

    assert (run["status"], run["outputs"]["result"]) == ("executed", "São Paulo won.")
    assert "Execution Complete" in watched
    assert "São Paulo won." in watched
    assert all("It ended 2-1." in chat.system + chat.user for chat in provider.chats)
    assert "42 total (30 prompt, 12 completion)" in await machina("execution", "get", run["workflow_run_id"])


async def test_the_cli_runs_a_pushed_agent_and_inspects_its_executions(machina, provider):
    await machina("template", "push", assistant())
    provider.reply = lambda request: instance(request.schema) | {"response": "Use a prompt task."}
    command = ("agent", "run", "machina-assistant-executor", "messages=How do I ask a model?")

    run, watched = await asyncio.gather(machina(*command, "--sync", "--json"), machina(*command, "--watch"))
    listed, shown, thread = await asyncio.gather(
        machina("execution", "list"),
        machina("execution", "get", run["agent_run_id"]),
        machina("document", "get", run["response"]["thread_id"]),
    )

    assert run["response"]["response_text"] == "Use a prompt task."
    assert all(part in watched for part in ("agent-executed", "3/3", "Use a prompt task."))
    assert (listed.count("3/3"), run["agent_run_id"] in listed) == (2, True)
    assert all(f"machina-assistant-{step}" in shown for step in ("reasoning", "response", "update"))
    assert "Name: thread" in thread


async def test_the_cli_lists_connectors_mappings_approvals_and_a_repository(machina, server, tmp_path):
    mapping = {"mapping": {"name": "flatten", "outputs": {"n": "1"}}}
    await install(server.mill, mapping, rest_connector("scores", server.url, "/today"))
    for status in ("pending", "approved"):
        await server.mill.documents.save("approval-request", {"request_id": f"is-{status}", "status": status})
    shutil.copytree(assistant(), tmp_path / "gallery/agent-templates/helper")
    committed(tmp_path / "gallery")

    with git_server(tmp_path) as git:
        connectors, mappings, approvals, templates = await asyncio.gather(
            machina("connector", "list"),
            machina("mapping", "list"),
            machina("approvals", "list", "--json"),
            machina("template", "list", "--repo", f"{git.url}/gallery"),
        )

    assert all(part in connectors for part in ("scores", "restapi"))
    assert "flatten" in mappings
    assert [each["request_id"] for each in approvals] == ["is-pending"]
    assert "helper" in templates


async def test_the_cli_fails_with_the_cause_when_the_server_refuses(machina, server, tmp_path):
    folder = tmp_path / "half"
    folder.mkdir()
    setup = "setup: {title: Half, description: Half, value: half, version: 1}\n"
    (folder / "_install.yml").write_text(setup + "datasets: [{type: mapping, path: a.yml}, {type: agent, path: b.yml}]")
    (folder / "a.yml").write_text("mapping: {name: sound, outputs: {a: '1'}}")

    pushed, failed, mistyped, _ = await asyncio.gather(
        machina("template", "push", folder, code=1),
        machina("workflow", "run", "broken", code=1),
        machina("workflow", "get", "doubel", code=1),
        machina("workflow", "list", key="not-a-key", code=1),
    )

    assert "b.yml" in pushed
    assert await server.mill.store.definitions.current("mapping") == []
    assert "divides by zero" in failed
    assert "write 'double'" in mistyped


def assistant():
    return shared("corpus/gallery/agent-templates/machina-assistant")
