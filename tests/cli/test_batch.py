import json
import signal

import pytest

from flowmill.cli.progress import Activity
from flowmill.core.caller import Progress
from tests.support.batches import text_of, texts
from tests.support.provider import Say
from tests.support.s3 import s3  # noqa: F401

JOB = ("batch", "shout", "--from", "rows.jsonl", "--to", "out.jsonl", "--model", "openai/gpt-4o-mini")
SHOUT = "prompt: {name: shout, instruction: Shout.}\n"


def shout(request):
    return text_of(request).upper()


def jsonl(texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts)


def outputs(path):
    return [json.loads(line)["output"] for line in path.read_text().splitlines()]


def asked(provider):
    """Since the last look."""
    found = sorted(map(text_of, provider.chats))
    provider.requests.clear()
    return found


@pytest.fixture
def out(flowmill, provider):
    """A project with the prompt `shout` and 20 rows. Gives where their results go."""
    provider.reply = shout
    flowmill.write("flowmill.yml", "model-attempts: 1\n")
    flowmill.write("shout.yml", SHOUT)
    flowmill.write("rows.jsonl", jsonl(texts(20)))
    return flowmill.folder / "out.jsonl"


ANSWERS = [text.upper() for text in texts(20)]


def test_a_finished_job_is_paid_for_once_unless_asked_again(flowmill, provider, out):
    assert flowmill(*JOB).stdout == f"{out}\n"
    assert (outputs(out), len(asked(provider))) == (ANSWERS, 20)

    assert "already" in flowmill(*JOB, "--concurrency", 3, "--budget", 9).stderr
    assert asked(provider) == []

    second = flowmill.json(*JOB, "--again", "--json")
    assert len(asked(provider)) == 20
    assert flowmill.json(*JOB, "--json")["id"] == second["id"]
    assert asked(provider) == []


def held_at_ten(flowmill, provider, delay):
    provider.reply = lambda request: Say(shout(request), delay=delay * (len(provider.chats) > 10))
    process = flowmill.start(*JOB, "--concurrency", 4)
    provider.wait_for(lambda: len(provider.chats) == 14)
    provider.reply = shout
    return process


def test_after_a_kill_only_the_calls_in_flight_are_made_again(flowmill, provider, out):
    process = held_at_ten(flowmill, provider, 100)
    assert "still running" in flowmill(*JOB, status=2).stderr
    process.kill()
    process.wait()
    assert not out.exists()
    flowmill(*JOB)
    assert (outputs(out), len(provider.chats)) == (ANSWERS, 24)


def test_ctrl_c_keeps_the_calls_in_flight(flowmill, provider, out):
    process = held_at_ten(flowmill, provider, 1)
    process.send_signal(signal.SIGINT)
    assert "run the same command" in flowmill.finish(process, 130).stderr
    assert len(provider.chats) == 14
    flowmill(*JOB)
    assert (outputs(out), asked(provider)) == (ANSWERS, sorted(texts(20)))


def test_a_second_ctrl_c_stops_at_once(flowmill, provider, out):
    process = held_at_ten(flowmill, provider, 100)
    process.send_signal(signal.SIGINT)
    while "4 calls in flight" not in (line := process.stderr.readline()):
        assert line
    process.send_signal(signal.SIGINT)
    flowmill.finish(process, 130)
    flowmill(*JOB)
    assert outputs(out) == ANSWERS


def test_the_same_command_retries_only_the_failed_rows(flowmill, provider, out):
    provider.reply = lambda request: Say("no", status=400) if text_of(request).endswith("7") else shout(request)
    run = flowmill.json(*JOB, "--json", status=1)
    assert [(job["done"], job["failed"]) for job in run["jobs"]] == [(20, 2)]
    assert '{"text":"row 17"}' in flowmill("batches", "show", run["id"]).stdout
    assert "18 done, 2 failed" in flowmill("batches").stdout
    asked(provider)

    flowmill(*JOB, status=1)
    assert asked(provider) == ["row 17", "row 7"]
    provider.reply = shout
    flowmill(*JOB)
    assert (outputs(out), asked(provider)) == (ANSWERS, ["row 17", "row 7"])


def test_an_estimate_and_a_trial_lead_to_the_whole_job(flowmill, provider, out):
    estimate = flowmill.json(*JOB, "--estimate", "--json")
    assert (estimate["rows"], estimate["cost"] > 0, provider.chats) == (20, True, [])
    flowmill(*JOB, "--limit", 5)
    assert "$" in flowmill(*JOB, "--estimate").stdout
    assert outputs(out) == ANSWERS[:5]
    flowmill(*JOB)
    flowmill(*JOB, "--limit", 5)
    assert (outputs(out), asked(provider)) == (ANSWERS, sorted(texts(20)))


def test_a_raised_budget_pays_for_the_rest(flowmill, provider, out):
    assert "over-budget" in flowmill(*JOB, "--max-tokens", 5, "--budget", 0.00003, status=1).stderr
    assert 0 < len(provider.chats) < 20
    flowmill(*JOB, "--max-tokens", 5, "--budget", 1)
    assert (outputs(out), asked(provider)) == (ANSWERS, sorted(texts(20)))


def test_files_outside_the_project_are_read_and_written_with_mapped_columns(flowmill, provider, out, tmp_path):
    (tmp_path / "posts.csv").write_text("Body,secret\nhello,1\n")
    (tmp_path / "prompt.yml").write_text("prompt: {name: other, instruction: Other.}")
    file = flowmill("batch", "../prompt.yml", "--from", "../posts.csv", "--to", "..", "--map", "text=body").stdout
    (written,) = tmp_path.glob("*.jsonl")
    assert (file, outputs(written), provider.chats[0].system) == (f"{written}\n", ["HELLO"], "Other.")


def test_each_command_has_its_own_record_which_can_be_shown_and_reset(flowmill, provider, out):
    first = flowmill.write("in/a.jsonl", jsonl(["a"]))
    job = ("batch", "shout", "--from", "in", "--only-new", "--to")
    flowmill(*job, "done/")
    flowmill.write("in/b.jsonl", jsonl(["b"]))
    flowmill(*job, "done/")
    assert "no rows to do" in flowmill(*job, "done/").stderr
    assert asked(provider) == ["a", "b"]
    (record,) = flowmill.json("batches", "records", "--json")
    assert str(first) in flowmill("batches", "records", record["name"]).stdout

    assert "tries 0 rows again" in flowmill("batches", "retry", record["name"]).stderr

    flowmill(*job, "elsewhere/")
    assert asked(provider) == ["a", "b"]
    flowmill("batches", "reset", record["name"], "--file", first)
    flowmill(*job, "done/")
    assert asked(provider) == ["a"]


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (("shuot", "--from", "rows.jsonl"), 2, "write 'shout'"),
        (("shout", "--embed", "--from", "rows.jsonl"), 2, "one thing"),
        (("shout", "--from", "rows.jsonl", "--budget", "0"), 2, "`budget`"),
        (("shout", "--from", "rosw.jsonl"), 2, "rosw.jsonl"),
        (("shout", "--from", "rosw.jsonl", "--estimate"), 2, "rosw.jsonl"),
        (("shout", "--from", "rows.jsonl", "--to", "rows.jsonl"), 2, "overwrite"),
        (("shout", "--from", "rows.jsonl", "--to", "rows.jsonl/out.jsonl"), 2, "rows.jsonl/"),
        (("shout", "--from", "rows.jsonl", "--model", "nobody/model"), 2, "nobody"),
        (("shout", "--from", "rows.jsonl", "--format", "jsnol"), 2, "`format`"),
    ],
)
def test_a_mistake_is_named_before_any_call(flowmill, provider, out, words, status, said):
    assert said in flowmill("batch", *words, status=status).stderr
    assert provider.requests == []


@pytest.mark.parametrize(("status", "code"), [(401, "bad-credential"), (404, "model-not-found")])
def test_a_wrong_key_or_model_is_tried_once(flowmill, provider, out, status, code):
    provider.reply = Say("no", status=status)
    assert code in flowmill(*JOB, status=1).stderr
    assert (len(provider.chats), out.exists()) == (1, False)


def test_a_bucket_is_checked_before_any_call(flowmill, provider, out, s3):  # noqa: F811
    flowmill.environ |= s3.environ
    rows, results = s3.put("in/rows.jsonl", jsonl(["a"])), s3.url("out.jsonl")
    for source, to in [("s3://no-such-bucket/in/", results), (rows, "s3://no-such-bucket/out.jsonl")]:
        assert "no-such-bucket" in flowmill("batch", "shout", "--from", source, "--to", to, status=2).stderr
    flowmill.environ["AWS_SECRET_ACCESS_KEY"] = "wrong"
    flowmill("batch", "shout", "--from", rows, "--to", results, status=1)
    assert provider.requests == []

    flowmill.environ |= s3.environ
    flowmill("batch", "shout", "--from", rows, "--to", results)
    assert json.loads(s3.get(results))["output"] == "A"


def test_a_server_takes_the_same_command(flowmill, provider, server, tmp_path):
    (tmp_path / "there/rows.jsonl").write_text(jsonl(texts(20)))
    job = ("batch", flowmill.write("shout.yml", SHOUT), *JOB[2:])
    provider.reply = lambda request: Say("no", status=400) if text_of(request) == "row 3" else shout(request)
    flowmill(*job, status=1)
    asked(provider)
    provider.reply = shout
    flowmill(*job)
    assert (outputs(tmp_path / "there/out.jsonl"), asked(provider)) == (ANSWERS, ["row 3"])


def test_progress_gives_the_pace_of_the_rows_that_are_being_paid_for(monkeypatch):
    activity = Activity("batch")
    for now, done, cost in [(0, 100, 1.0), (1, 900, 1.0), (2, 920, 1.25), (3, 940, 1.5)]:
        monkeypatch.setattr("time.monotonic", lambda now=now: now)
        activity.advance(Progress("batch", done, 1000, "rows", 2, cost))
    assert (activity.amount(), activity.pace()) == ("940 of 1,000 rows", "2 failed, $1.5000, 20/s, 3.0 s left")
