from tests.support.needs import ROOT


def test_the_flow_reference_is_what_the_code_makes(reader):
    made = reader.type("flowmill schema --flows")  # in this process, the tests' own types are known
    assert "| `core.debug.Echo` | **`format`**, `level` = `INFO` (TRACE, DEBUG, INFO, WARN, ERROR) |" in made
    assert (ROOT / "docs/flow-reference.md").read_text() == made, "flowmill schema --flows > docs/flow-reference.md"
