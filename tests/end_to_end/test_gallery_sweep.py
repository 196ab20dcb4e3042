"""Every workflow and agent in Machina's gallery, on guessed data. Run with `-s` to see the counts."""

from collections import Counter
from pathlib import Path

import pytest

from tests.support.cpython import Comparison
from tests.support.gallery import gallery_world
from tests.support.needs import shared
from tests.support.sweep import Sweep

# An expression may fail on guessed data, provided that Python fails on it too. Any other failure must be listed here.
EXPECTED = {
    # The template's own defects.
    "expression-syntax": ["template-superbowl-lix/exe-comparison.yml"],
    "nothing-to-run": ["betting-copilot/agent.yml", "nba-conversational-experience/agent.yml"],
    "unknown-command": ["mlb-statsapi/"],
    "unknown-filetype": ["news-monitor-storylines/"],
    "unknown-workflow": ["machina-copilot/", "template-quizzes/_populate.yml", "template-sportsblog/_scheduler.yml"],
    # The guessed data lacks an id or a question.
    "missing-path-value": ["workflows/event-sync-timeline.yml", "workflows/event-synchronize.yml"],
}


def is_expected(problem):
    file = Path(problem.at.file).as_posix() if problem.at else ""
    return problem.code == "expression-failed" or any(part in file for part in EXPECTED.get(problem.code, ()))


@pytest.mark.timeout(300)
@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore:invalid escape sequence")
async def test_nothing_in_the_gallery_fails_by_a_fault_of_ours(tmp_path, monkeypatch):
    python = Comparison(monkeypatch)
    async with gallery_world(tmp_path / "home", monkeypatch) as world:
        sweep = Sweep(world, shared("corpus/gallery"), tmp_path, monkeypatch)
        await sweep.run_all()

    first = [outcome for outcome in sweep.runs if outcome.mode == "stocked"]
    endings = Counter((o.definition.kind, o.problems[0].code if o.problems else "success") for o in first)
    unforced = sweep.tasks & (sweep.executed["stocked"] | sweep.executed["empty"])
    executed = unforced | (sweep.tasks & sweep.executed["forced"])
    print(*sorted(endings.items()), sep="\n")
    print(f"{len(sweep.runs)} runs; of {len(sweep.tasks)} tasks {len(unforced)} ran, or {len(executed)} when forced")
    print(f"{len(python.sources)} distinct expressions were compared with Python")

    problems = [*sweep.unreadable, *(problem for outcome in sweep.runs for problem in outcome.problems)]
    assert [str(problem) for problem in problems if not is_expected(problem)] == []
    assert python.differences == {}
    # A fault that hands a task the wrong value shows as runs that fail, or tasks that are skipped.
    assert endings["workflow", "success"] >= 305 and endings["agent", "success"] >= 54
    assert len(unforced) >= 1085 and len(python.sources) > 3300
