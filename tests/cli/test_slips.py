"""What a command says of a slip in its arguments."""

import pytest

from flowmill.cli import main
from tests.support.definitions import compute, workflow, write


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("rnu ask", "write 'run'"),
        ("version", "write '--version'"),
        ("ask.yml", "`flowmill run ask.yml`"),
        ("frobnicate", "`flowmill --help`"),
        ("run ask --question hi", "question=VALUE"),
        ("run ask --inptu {}", "write '--input'"),
        ("runs --limt 3", "write '--limit'"),
        ("run ask --input {} --input @in.json", "--input: may be given only once"),
        ("batch ask --from a.csv --from b.csv", "--from: may be given only once"),
        ("batch ask --from a.csv b.csv", "put a glob"),
        ("run ask --file notes.md", "text=notes.md"),
        ("run ask --input in.json", "write @in.json"),
        ("run ask --input @in.json", "in.json: --input is not JSON: NaN"),
        ("run ask --input @empty.json", "--input is empty"),
    ],
)
def test_a_slip_is_named_with_its_fix(line, said, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gc.set_threshold", lambda _: None)
    (tmp_path / "in.json").write_text('{"a": NaN}')
    (tmp_path / "empty.json").touch()
    try:
        status = main(line.split())
    except SystemExit as end:
        status = end.code
    assert status == 2
    assert said in capsys.readouterr().err


def test_a_mistyped_input_gets_a_warning(flowmill):
    write(flowmill.folder, workflow("ask", compute("it", {}), inputs={"question": "$.get('question')"}))
    said = flowmill("run", "ask", "qustion=hi", "other=1").stderr
    assert ("no input 'qustion'" in said, "write 'question'" in said, "other" in said) == (True, True, False)
