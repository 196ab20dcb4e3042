import os
import pty
import select
import signal

import pytest

from tests.support.provider import Say


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_the_run_resumable_and_says_how(flowmill, provider, stuck, number):
    process = stuck()
    process.send_signal(number)
    command = flowmill.finish(process, status=128 + number).stderr.splitlines()[-1].split()
    assert command[:3] == ["flowmill", "runs", "resume"]
    assert flowmill.json(*command[1:])["replies"] == ["one", "two", "three"]
    assert len(provider.chats) == 4


def test_a_crashed_run_is_mentioned_until_it_is_finished(flowmill, stuck, echo):
    process = stuck()
    assert "did not finish" not in flowmill("run", "echo").stderr
    process.kill()
    process.wait()
    [run] = flowmill.json("runs", "list", "--name", "ask-each", "--json")
    assert run["interrupted"] and run["id"] in flowmill("run", "echo").stderr
    assert run["id"] in flowmill("doctor").stdout

    assert flowmill.json("runs", "resume")["replies"] == ["one", "two", "three"]
    assert run["id"] not in flowmill("run", "echo").stderr


def test_another_process_can_cancel_a_run(flowmill, stuck, anywhere):
    process = stuck()
    [run] = flowmill.json("runs", "list", "--state", "running", "--json")
    flowmill("runs", "cancel", run["id"])
    assert "was cancelled" in flowmill.finish(process, status=1).stderr


def test_long_work_writes_plain_lines_to_a_log(stuck):
    assert stuck().stderr.readline().startswith("ask-each: reply 1 of 3 (")


def test_a_terminal_shows_streamed_text_as_text(flowmill, provider, anywhere):
    flowmill.write(
        "tell.yml",
        """\
        workflow:
          name: tell
          tasks: [{type: prompt, name: story, connector: {model: default, stream: true}, inputs: {about: mills}}]
        """,
    )
    provider.script(Say("[/bold] \x1b]0;title\x07 END " + "and on " * 500, delay=0.5, gap=0.3))
    flowmill.environ["TERM"] = "xterm"
    ours, theirs = pty.openpty()
    flowmill.start("run", "tell.yml", stderr=theirs)
    screen = b""
    while b"END" not in screen:
        assert select.select([ours], [], [], 30)[0]
        screen += os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert (b"tell" if anywhere else b"tell: story") in screen and b"[/bold]" in screen and b"\x1b]0;" not in screen
