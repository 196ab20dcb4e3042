"""A few seconds of each fuzzer, in a process of its own. `__main__.py` tells how to run more."""

import json
import os
import subprocess
import sys
from collections import Counter

import pytest

from tests.support.needs import ROOT

CASES = {"expressions": 2000, "pebble": 2100, "cron": 400, "filters": 2000, "definitions": 400}


@pytest.mark.parametrize("fuzzer", CASES)
def test_random_input_gets_the_right_answer_or_a_clear_refusal(fuzzer):
    command = [sys.executable, "-m", "tests.fuzz", fuzzer, f"--cases={CASES[fuzzer]}"]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": "0"}, capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    outcomes = Counter(json.loads(done.stdout))
    for way in {name.partition(":")[0] for name in outcomes}:
        assert outcomes[f"{way}: value"] > outcomes[f"{way}: refused"] / 50, outcomes
