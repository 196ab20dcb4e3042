import pytest

from flowmill.formats.workflow import read_definitions
from flowmill.triggers.sources import schedules_of
from tests.support.definitions import agent, write
from tests.support.needs import shared

AGENT = "agent:\n  name: a\n  workflows: [{name: w}]\n"
JOB = f"{AGENT}  jobs:\n    - name: j\n"


def errors(text):
    return [each for each in read_definitions(text, "a.yml")[1] if each.severity == "error"]


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        (f"{JOB}      cron: 61 * * * *", "bad-cron", 6),
        (f"{JOB}      cron: 0 0 12 * * *", "ambiguous-cron", 6),
        (JOB, "bad-job", 5),
        (f"{JOB}      interval: 5\n      cron: '@daily'", "bad-job", 5),
        (f"{JOB}      interval: 0", "bad-value", 6),
        (f"{JOB}      interval: .nan", "bad-value", 6),
        (f"{JOB}      interval: 5m", "wrong-type", 6),
        (f"{JOB}      interval: 5\n      timezone: Europe/Londn", "unknown-timezone", 7),
        (f"{JOB}      interval: 5\n      timezone: ../etc", "unknown-timezone", 7),
        (f"{JOB}      interval: 5\n      start: 01/02/2030", "bad-time", 7),
        (f"{JOB}      interval: 5\n      start: 2030-02-01\n      end: 2030-01-01", "bad-value", 8),
        (f"{JOB}      interval: 5\n      missed: some", "bad-value", 7),
        (f"{JOB}      interval: 5\n      enable: false", "unknown-key", 7),
        (f"{JOB}      interval: 5\n    - {{name: j, interval: 6}}", "repeated-name", 7),
        (f"{AGENT}  timezone: Mars", "unknown-timezone", 4),
        (f"{AGENT}  context:\n    config-frequency: hourly", "bad-value", 5),
        (f"{AGENT}  context:\n    config-frequency: -1", "bad-value", 5),
        (f"{AGENT}  context:\n    config-frequency: true", "bad-value", 5),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_a_fix(text, code, line):
    [problem] = errors(text)
    assert (problem.code, problem.at.file, problem.at.line, bool(problem.fix)) == (code, "a.yml", line, True)


@pytest.mark.parametrize(
    ("minutes", "when"), [(0.03, ["every 1.8 s"]), ("'10'", ["every 600 s"]), (0, []), (99999999, [])]
)
def test_config_frequency_is_in_minutes(minutes, when):
    [definition], _ = read_definitions(f"{AGENT}  context: {{config-frequency: {minutes}}}", "a.yml")
    assert [schedule.when for schedule in schedules_of(definition)] == when


async def test_a_target_that_nothing_defines_is_warned_of(mill, tmp_path):
    jobs = [{"name": "j", "interval": 5, "type": "skill", "target": "absent"}]
    installed = await mill.install(write(tmp_path, agent("a", jobs=jobs)))
    assert "no skill is named 'absent'" in [warning.cause for warning in installed.warnings]


def test_every_schedule_in_the_gallery_is_read():
    texts = [path.read_text() for path in shared("corpus/gallery").rglob("*.yml")]
    scheduled = [text for text in texts if "agent:\n" in text and ("config-frequency:" in text or " jobs:" in text)]
    found = [each for text in scheduled for one in read_definitions(text, "a.yml")[0] for each in schedules_of(one)]
    assert [problem for text in scheduled for problem in errors(text)] == []
    assert len(found) > 40
    assert [each.problem for each in found if each.problem] == []
