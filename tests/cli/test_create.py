import os
import subprocess
import sys

import pytest

from flowmill.app.drafting import FENCED, GUIDE
from tests.support.needs import ROOT
from tests.support.provider import Provider, Say

GOOD = FENCED.search(GUIDE)[1]
BAD = GOOD.replace("type: prompt", "type: promt")


@pytest.fixture
def create(tmp_path):
    with Provider() as provider:

        def create(*replies):
            provider.script(*(r if isinstance(r, Say) else f"Here it is:\n```yaml\n{r}```\n" for r in replies))
            command = [sys.executable, "-m", "flowmill", "create", "label reviews", "--rounds", "2"]
            done = subprocess.run(
                command, cwd=tmp_path, env=os.environ | provider.environ, capture_output=True, text=True
            )
            return done, provider.chats

        yield create


def test_mistakes_go_back_to_the_model_and_the_valid_draft_is_all_that_is_left(create, tmp_path):
    (tmp_path / "label-reviews.yml.draft").write_text("mine")
    done, chats = create(BAD, GOOD)
    assert (done.returncode, done.stdout) == (0, "label-reviews-2.yml.draft\n"), done.stderr
    assert "'promt' is not a task type" in chats[1].messages[-1]["content"] and len(chats) == 2
    left = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert left == {"label-reviews.yml.draft": "mine", "label-reviews-2.yml.draft": GOOD}


def test_a_draft_that_stays_wrong_fails_with_its_mistakes(create):
    done, _ = create("not: [yaml\n", BAD)
    assert done.returncode == 1 and f"{done.stdout.strip()}:11:13: 'promt' is not a task type" in done.stderr


def test_a_call_that_fails_loses_no_earlier_draft(create, tmp_path):
    done, _ = create(BAD, Say("out of order", status=400))
    assert done.returncode != 0 and (tmp_path / done.stdout.strip()).read_text() == BAD
    assert done.stderr.index("'promt' is not a task type") < done.stderr.index("out of order")


def test_the_reference_page_is_what_the_code_makes():
    command = [sys.executable, "-m", "flowmill", "schema", "--markdown"]  # here, the tests' own task types are known
    made = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert (ROOT / "docs/reference.md").read_text() == made, "flowmill schema --markdown > docs/reference.md"
