"""Templates give what the reference engine gives."""

import json

import pytest

from flowmill.core.problem import FlowmillError
from flowmill.expressions.pebble import compile_template
from tests.support.needs import shared


def outcome(case):
    try:
        return compile_template(case["template"]).render(case["context"])
    except FlowmillError:
        return None


@pytest.mark.parametrize("name", ["pebble.json", "pebble-observed.json"])
def test_every_reference_case_gives_its_text_or_its_error(name):
    cases = json.loads(shared(f"corpus/flows/{name}").read_text())

    assert len(cases) > 100
    assert [(case["template"], got) for case in cases if (got := outcome(case)) != case.get("expected")] == []
