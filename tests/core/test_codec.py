import json
from collections import OrderedDict
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowmill import FlowmillError
from flowmill.core.codec import decode, encode, encoded_values
from flowmill.core.jsontext import to_json

scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**80), 2**80),
    st.floats(allow_nan=False),
    st.text(st.characters()),
    st.binary(),
    st.datetimes(timezones=st.none() | st.just(UTC)).map(lambda moment: moment.replace(fold=0)),
    st.dates(),
    st.timedeltas(),
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(scalars | st.tuples(scalars), inner),
    max_leaves=12,
)


@given(values)
def test_a_value_comes_back_with_its_types(value):
    assert repr(decode(encode(value))) == repr(value)


@given(values)
def test_every_plain_value_has_a_json_form(value):
    assert json.loads(to_json([value, "end"]))[1] == "end"


def test_json_gives_dates_as_text_and_keeps_big_integers():
    assert to_json({1: datetime(2027, 1, 2), "n": 2**70}) == b'{"1":"2027-01-02T00:00:00","n":1180591620717411303424}'


@pytest.mark.parametrize("value", [object(), OrderedDict(), [print]])
def test_other_values_are_refused_by_type(value):
    with pytest.raises(FlowmillError, match="is not a plain value"):
        encode(value)


def test_values_cut_from_a_record_are_as_encoded_alone():
    values = ["é\ud800", [(1, 2), {3: {4}}], 2**70, None]
    items = ["path", None, dict(enumerate(values[:2])), [{"inner": 1}], {}, dict(enumerate(values[2:]))]

    assert encoded_values(items, encode(items)) == {id(value): encode(value) for value in values}
