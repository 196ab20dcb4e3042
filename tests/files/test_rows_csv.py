import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowmill.core.problem import FlowmillError
from flowmill.files.rows.row import MAX_ROW
from tests.support.rows import rows, values, written

CLEAN = [{"id": "007", "text": "a, b"}, {"id": "1.10", "text": " NA "}]


def test_p20_a_spreadsheets_csv_is_read_by_its_visible_names():
    data = '\ufeffid,note\r\n1,"a, b\nc"\r\n2,é\r\n'

    assert rows(data, "f.csv") == [({"id": "1", "note": "a, b\nc"}, 2, None), ({"id": "2", "note": "é"}, 4, None)]


@settings(deadline=None, max_examples=150)
@given(st.lists(st.tuples(*[st.text("a5é'\"=+-@,;|\t\r\n ")] * 2), min_size=1), st.sampled_from(["f.csv", "f.tsv.gz"]))
def test_p20_a_csv_that_we_write_reads_back_the_same(pairs, name):
    back = values(written(name, *[({"text": one}, other) for one, other in pairs]), name)

    assert [(row["input.text"], row["output"]) for row in back] == pairs


def test_text_that_we_write_stays_text_in_a_spreadsheet():
    data = written("f.csv", *[("é", cell) for cell in ("=1+1", "+1", "-1+1", "@A1", "\t=1", " =1", "-5", -5)])

    assert data.startswith(b"\xef\xbb\xbfindex,input,output,error\r\n")
    cells = [row[2] for row in csv.reader(io.StringIO(data.decode()))]
    assert cells[1:] == ["'=1+1", "'+1", "'-1+1", "'@A1", "'\t=1", "' =1", "-5", "-5"]


def test_a_guard_that_the_file_task_wrote_is_taken_off():
    assert values('a,b\n"\'+49 30",x\n', "f.csv") == [{"a": "+49 30", "b": "x"}]


def test_an_apostrophe_in_anyone_elses_file_is_kept():
    assert values("a,b\n'=1,x\n", "f.csv") == [{"a": "'=1", "b": "x"}]


@pytest.mark.parametrize("columns", [(), ("text", "no-column")])
@pytest.mark.parametrize(
    "data",
    [
        'id,text\n007,"a, b"\n1.10, NA ',
        'id,text\r007,"a, b"\r1.10, NA \r',
        "id;text\n007;a, b\n1.10; NA \n",
        "id\ttext\n007\ta, b\n1.10\t NA \n",
        "\ufeffsep=|\r\nid|text\r\n007|a, b\r\n1.10| NA \r\n",
        '\n,\nid,text\n\n007,"a, b"\n , \n1.10, NA \n,\n',
        'Notes\nid,text\n007,"a, b"\n1.10, NA \n',
        "Notes, all of them;\nExported today;\n;\nid;text\n007;a, b\n1.10; NA \n",
        '```csv\nid,text\n007,"a, b"\n1.10, NA \n```\n',
        'id, text\n007,"a, b"\n1.10, " NA "\n',
        'id,text,,\n007,"a, b",,\n1.10, NA ,,\n',
        ',id,text\n,007,"a, b"\n,1.10, NA \n',
        ' id ,text \n007,"a, b"\n1.10, NA \n',
        'id, text\n007, "a, b"\n1.10, " NA "\n',
        'id,text\n007,"a, b"\nid,text\n1.10, NA \n',
        '\ufeffid,text\n007,"a, b"\n\ufeffid,text\n1.10, NA \n',
        '\ufeff"id","text"\n007,"a, b"\n\ufeff"id","text"\n1.10, NA \n',
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(data, columns):
    assert values(data, "f.csv", *columns) == CLEAN


def test_names_for_groups_of_columns_are_not_the_header():
    assert values("Who,,Sums,\nid,name,net,tax\n1,a,2,3\n", "f.csv") == [
        {"id": "1", "name": "a", "net": "2", "tax": "3"}
    ]


def test_utf16_gives_no_rows_even_without_a_header():
    with pytest.raises(FlowmillError, match="the first row is not UTF-8"):
        rows("1,a\n2,b".encode("utf-16"), "f.csv", header=False)


def test_a_header_takes_the_name_that_is_read():
    assert values(" First Name ,TEXT,Other\na,b,c", "f.csv", "first_name", "text") == [
        {"first_name": "a", "text": "b", "Other": "c"}
    ]


def test_repeated_and_empty_names_lose_no_cell():
    assert values("a,,a,a_2\n1,2,3,4", "f.csv") == [{"a": "1", "column_2": "2", "a_3": "3", "a_2": "4"}]
    assert values(",text\n0,a\n1,b", "f.csv") == [{"column_1": "0", "text": "a"}, {"column_1": "1", "text": "b"}]


@pytest.mark.parametrize(
    ("cells", "columns"),
    [(["Hi, you", "Yes, no"], ["text"]), (["a;b", '"Hi" she said', "c, d, e", "text"], []), (["a", "b, c", "d"], [])],
)
def test_one_column_is_not_cut(cells, columns):
    assert values("\n".join(["text", *cells]), "f.csv", *columns) == [{"text": cell} for cell in cells]


def test_notes_above_one_column_are_passed_over():
    assert values("# From: shop\n# Day: 1\ntext\na\0b\n", "f.csv", "text") == [{"text": "a\0b"}]


def test_a_cell_that_equals_a_wanted_name_is_no_header():
    assert values("kind,body\ntext,hi\n", "f.csv", "text") == [{"kind": "text", "body": "hi"}]


@pytest.mark.parametrize(
    ("data", "words", "reading", "first"),
    [
        ("name\nSmith,Jo\nDoe,Al", "could be a title", {"header": True}, {"name": "Smith,Jo"}),
        ("My notes\n\na\nb", "could be a title", {"header": True}, {"My notes": "a"}),
        ("1,a\n2,b", "looks like data", {"header": False}, {"column_1": "1", "column_2": "a"}),
        ("a;b,c\nx;y,z", "separated by", {"delimiter": ";"}, {"a": "x", "b,c": "y,z"}),
    ],
)
def test_what_is_ambiguous_is_refused_until_an_option_settles_it(data, words, reading, first):
    with pytest.raises(FlowmillError, match=words):
        rows(data, "f.csv")

    assert values(data, "f.csv", **reading)[0] == first


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("Text,TEXT\na,b", "two columns are named 'text'"),
        ('id,"text\n1,a\n2,b', "a quote in the header"),
        ("id,tèxt\n1,a".encode("cp1252"), "the header is not UTF-8"),
        ("id,text\n1,a".encode("utf-16"), "save the file as UTF-8"),
    ],
)
def test_a_header_that_cannot_be_trusted_stops_the_file(data, words):
    with pytest.raises(FlowmillError, match=words):
        rows(data, "f.csv", "text")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b'2,"open', "not closed"),
        (b"2,a,b", "3 cells"),
        (b"2,caf\xe9", "CSV UTF-8"),
        (b"2," + b"x" * 2 * MAX_ROW, "longer than 8,000,000"),
    ],
    ids=lambda value: str(value[:12]),
)
@pytest.mark.parametrize("last", [b"4,d", b'4,"d"'])
def test_a_broken_row_fails_alone(line, words, last):
    found = rows(b"id,text\n1,a\n%b\n3,c\n%b\n" % (line, last), "f.csv")

    assert [(row.line, row.value["text"]) for row in found if not row.error] == [(2, "a"), (4, "c"), (5, "d")]
    assert found[1].error.startswith("f.csv:3: ")
    assert words in found[1].error


def test_the_rest_of_a_broken_cell_is_not_taken_for_rows():
    data = 'id,text\n1,"one\nsaid "hi" to\nyou"\n2,b\n'

    assert values(data, "f.csv") == ["f.csv:2", "f.csv:3", "f.csv:4", {"id": "2", "text": "b"}]


def test_quotes_in_a_tsv_may_be_plain_text():
    assert values('a\tb\n1\t"Good" one\n2\t"open\n', "f.tsv") == [
        {"a": "1", "b": '"Good" one'},
        {"a": "2", "b": '"open'},
    ]


def test_a_file_of_open_quotes_is_given_up():
    with pytest.raises(FlowmillError, match="too many quotes"):
        rows("a,b\n" + 'x","y\n' * 5000, "f.csv")
