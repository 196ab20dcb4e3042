import json

import pytest

from flowmill.core.problem import FlowmillError
from flowmill.files.rows.row import MAX_ROW
from tests.support.rows import Trickle, rows, values

ROWS = [{"id": 2**70 + 1, "text": 'é ]}," \u2028'}, {"id": 2, "text": "b"}]
ONE, TWO = (json.dumps(row, ensure_ascii=False) for row in ROWS)


@pytest.mark.parametrize("size", range(1, 65))
def test_p21_every_chunk_size_gives_the_same_records(size):
    data = f"\ufeff{ONE}\r\n\r\n{{broken\r\n  \r\n{TWO}".encode()

    found = rows(Trickle(data, size), "f.jsonl")

    assert [(row.value, row.line) for row in found] == [(ROWS[0], 1), ("{broken", 3), (ROWS[1], 5)]
    assert [row.error and row.error[:27] for row in found] == [None, "f.jsonl:3: this is not JSON", None]


@pytest.mark.parametrize("name", ["f.json", "f.jsonl"])
@pytest.mark.parametrize(
    "data",
    [
        f"[{ONE},{TWO}]",
        f"\n[{ONE},\n{TWO},\n]",
        f"{ONE}\n{TWO}\n",
        f"```json\n[{ONE},\n{TWO}]\n```",
        f"{ONE},\n\ufeff{TWO},\n",
        "\ufeff" + json.dumps(ROWS, indent=2).replace("\n", "\r\n"),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
    ],
)
def test_arrays_and_lines_are_read_under_either_name(data, name):
    assert values(data, name) == ROWS


@pytest.mark.parametrize("indent", [None, 2])
def test_an_object_gives_its_one_list_of_rows_or_is_a_row(indent):
    holder = {"title": "t", "tags": ["a"], "data": ROWS, "next": None}
    data = json.dumps(holder, indent=indent)

    assert values(data, "f.json") == values(data, "f.json", "text") == ROWS
    assert values(data, "f.json", "title") == values(data, "f.jsonl") == [holder]
    assert values(json.dumps({"text": "a", "tags": ["b"]}, indent=indent), "f.json") == [{"text": "a", "tags": ["b"]}]
    assert values(json.dumps({"texts": ["a", "b"]}, indent=indent), "f.json") == ["a", "b"]


def test_two_lists_are_refused_unless_the_columns_tell():
    data = json.dumps({"users": [{"name": "a"}], "posts": ROWS})

    with pytest.raises(FlowmillError, match="both 'users' and 'posts'"):
        rows(data, "f.json")
    assert values(data, "f.json", "text") == ROWS


def test_a_document_longer_than_a_row_may_be_is_streamed():
    many = [{"text": ']\\"' * (number * 37 % 30_000)} for number in range(300)] + list(range(10**6, 10**6 + 30_000))
    many += [{"text": "x" * (MAX_ROW // 2)}]

    assert values(json.dumps({"count": 1, "rows": many}), "f.json") == many


@pytest.mark.parametrize("shape", [b"[\n%b,\n%b,\n%b\n]", b'{"rows": [\n%b,\n%b,\n%b\n]}', b"\n%b\n%b\n%b"])
@pytest.mark.parametrize(
    "broken",
    [b'{"a": oops}', b'{"a": "5" x"}', b'{"a": "caf\xe9"}', b"[" * 300 + b"]" * 300, b"9" * 5000],
    ids=lambda value: str(value[:12]),
)
def test_a_broken_row_fails_alone(shape, broken):
    assert values(shape % (ONE.encode(), broken, TWO.encode()), "f.json") == [ROWS[0], "f.json:3", ROWS[1]]


@pytest.mark.parametrize(
    "first", ['{"a": "cut', '{"a": 1,', "Exported today", '{"a": "%s"}' % ("x" * MAX_ROW)], ids=len
)
def test_a_broken_first_line_fails_alone(first):
    assert values(f"{first}\n{ONE}\n{TWO}", "f.jsonl") == ["f.jsonl:1", *ROWS]


@pytest.mark.parametrize("data", [f"[{ONE},\n{TWO}", f"[{ONE},\n{TWO[:-4]}", f'{{"rows": [{ONE},\n{TWO}]'])
def test_a_document_cut_short_says_so(data):
    with pytest.raises(FlowmillError, match=r"f\.json:2: .*\n.*cut short"):
        rows(data, "f.json")


def test_a_comment_above_a_document_fails_alone():
    assert values("// notes\n" + json.dumps(ROWS, indent=2), "f.json") == ["f.json:1", *ROWS]


def test_a_key_takes_the_name_that_is_read():
    data = '{"Text ": 1, "B": 2}\n{"Text": 1, "text": 2}\n{"Text": 1, "TEXT": 2}\n{"Text ": 3}'

    assert values(data, "f.jsonl", "text") == [{"text": 1, "B": 2}, {"Text": 1, "text": 2}, "f.jsonl:3", {"text": 3}]
