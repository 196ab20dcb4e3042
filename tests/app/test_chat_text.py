import json
import random

import pytest

from flowmill.app.chat_text import AnswerReader

AWKWARD = 'say "hi" \\ \\u0041 {[,]}\n\té 😀 end'


def read(pieces, field=(), trimmed=False):
    reader = AnswerReader(field, trimmed)
    return [reader.read(piece) for piece in pieces]


@pytest.mark.parametrize("ascii_only", [True, False])
@pytest.mark.parametrize("wrap", ["{}", "  ```json\n{}\n```", "```\n{}```"])
def test_a_field_is_read_exactly_wherever_the_reply_is_cut(ascii_only, wrap):
    decoys = {"x": {"text": "no"}, "list": ["reply", {"reply": {"text": "no"}}], "s": '"reply": {"text": "no"}'}
    value = {**decoys, "reply": {"n": [1, {}], "te": "no", "text": AWKWARD, "after": "no"}, "text": "no"}
    reply = wrap.format(json.dumps(value, ensure_ascii=ascii_only, indent=1))
    cuts = random.Random(1)
    splits = [list(reply), *([reply[:at], reply[at:]] for at in range(len(reply)))]
    for _ in range(50):
        places = sorted(cuts.sample(range(len(reply)), 40))
        splits.append([reply[start:end] for start, end in zip([0, *places], [*places, None], strict=True)])

    for pieces in splits:
        given = read(pieces, ("reply", "text"))
        assert "".join(given) == AWKWARD
        assert all(piece.encode() for piece in given if piece)  # no half of a surrogate pair


def test_a_field_may_stand_in_a_list():
    reply = '{"a": [{"b": "first"}, ["x", "y"], {"b": "third"}]}'
    assert ["".join(read(reply, ("a", index, "b"))) for index in range(3)] == ["first", "", "third"]


def test_a_field_comes_before_its_string_has_ended():
    assert read(['{"a": "one ', "two\\", 'n", "b": "x"}'], ("a",)) == ["one ", "two", "\n"]


@pytest.mark.parametrize(
    "reply", ['<think>{"a": "no"}</think>', 'Sure: {"a": "no"}', '["a", "no"]', '{"a": 1}{"a": "no"}', '{"a": "\\x"}']
)
def test_other_replies_give_nothing(reply):
    assert "".join(read(reply, ("a",))) == ""


def test_trimming_holds_back_blanks_until_text_follows():
    assert read([" \n", " a ", " ", "b\n", "\n"], trimmed=True) == ["", "a", "", "  b", ""]
