import json
import os
import subprocess
import sys
from textwrap import dedent

import pytest

from tests.support.provider import Provider, Say
from tests.support.server import ADMIN_KEY, serve_command

ECHO = """\
workflow:
  name: echo
  title: Echo
  inputs:
    code: {type: string, default: ""}
  outputs: {got: $, workflow-status: "'executed'"}
  tasks:
    - {type: expression, name: nothing}
"""

ASK_EACH = """\
workflow:
  name: ask-each
  title: Ask each
  outputs: {replies: "$.get('replies')", workflow-status: "'executed'"}
  tasks:
    - type: prompt
      name: reply
      connector: {model: openai/gpt-5-mini, stream: true}
      foreach: {name: word, value: "$.get('words')"}
      inputs: {word: "$.get('word')"}
      outputs: {replies: $}
prompt: {name: reply, instruction: Reply.}
"""


class Shell:
    """Runs the real command, in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.environ = dict(os.environ)
        self.started = []

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text))
        return path

    def start(self, *words, **streams):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        command = [sys.executable, "-m", "flowmill", *map(str, words)]
        self.started.append(subprocess.Popen(command, cwd=self.folder, env=self.environ, text=True, **streams))
        return self.started[-1]

    def __call__(self, *words, status=0, stdin=""):
        return self.finish(self.start(*words), status, stdin)

    def finish(self, process, status=0, stdin=""):
        stdout, stderr = process.communicate(stdin, timeout=120)
        assert process.returncode == status, stderr
        assert "Traceback" not in stderr
        return subprocess.CompletedProcess(process.args, status, stdout, stderr)

    def json(self, *words, **options):
        return json.loads(self(*words, **options).stdout)


@pytest.fixture
def flowmill(tmp_path):
    (tmp_path / "here").mkdir()
    shell = Shell(tmp_path / "here")
    yield shell
    for process in shell.started:
        process.kill()
        process.wait()


@pytest.fixture
def echo(flowmill):
    return flowmill.write("echo.yml", ECHO)


@pytest.fixture
def provider(flowmill):
    with Provider() as provider:
        flowmill.environ |= provider.environ
        yield provider


@pytest.fixture
def server(flowmill, provider, tmp_path):
    """Aims `flowmill` at a server with a project of its own."""
    (tmp_path / "there").mkdir()
    with serve_command(tmp_path / "there", provider.environ) as process:
        flowmill.environ |= {"FLOWMILL_URL": process.url, "FLOWMILL_API_KEY": ADMIN_KEY}
        yield process
    assert not (flowmill.folder / ".flowmill").exists()


@pytest.fixture(params=["here", "on a server"])
def anywhere(request):
    """The server, if there is one."""
    return None if request.param == "here" else request.getfixturevalue("server")


@pytest.fixture
def stuck(flowmill, provider):
    """Starts a run of three prompts, and returns its process once the second is waiting for a reply."""

    def start():
        flowmill.write("ask-each.yml", ASK_EACH)
        provider.script("one", Say(delay=100), "two", "three")
        process = flowmill.start("run", "ask-each.yml", 'words=["a", "b", "c"]')
        provider.wait_for(lambda: len(provider.chats) == 2)
        return process

    return start
