import pytest

from flowmill.core.problem import Invalid
from tests.support.folders import index, places, write

ROWS = [{"id": "007", "note": "a, b\nc"}, {"id": "8", "note": ""}]


@pytest.mark.parametrize(
    ("filename", "data", "value"),
    [
        ("d.json", '\ufeff{"id": 123456789012345678901234567890}', {"id": 123456789012345678901234567890}),
        ("d.jsonl", '{"a": "x\u2028y"}\r\n\r\n{"a": 2}', [{"a": "x\u2028y"}, {"a": 2}]),
        ("d.csv", '\ufeffid,note\r\n007,"a, b\r\nc"\r\n8,\r\n', ROWS),
        ("d.csv", 'sep=;\nid;note;\n\n007;"a, b\nc";\n;;\n8\n', ROWS),
        ("d.tsv", 'id\tnote\n007\t"a, b\nc"\n8\t\n', ROWS),
        ("d.md", "# One\r\ntwo", "# One\ntwo"),
        ("d.txt", "007", "007"),
        ("d.html", "<p>é</p>", "<p>é</p>"),
    ],
)
async def test_a_file_becomes_a_documents_value(mill, tmp_path, filename, data, value):
    await mill.install(write(tmp_path, {"index.yml": index(filename), filename: data}))

    assert [document["value"] for document in await mill.store.documents.find({"name": filename})] == [value]


@pytest.mark.parametrize(
    ("filename", "data", "place"),
    [
        ("d.json", '{\n"a": 1,\n"b" 2}', ("bad-json", "d.json", 3)),
        ("d.json", "[" * 100_000, ("bad-json", "d.json", 1)),
        ("d.csv", "a,b\n1,2\n1,2,3\n", ("bad-csv", "d.csv", 3)),
        ("d.csv", 'a,b\n1,"open\n2,3\n', ("bad-csv", "d.csv", 2)),
        ("d.csv", "a,a\n1,2\n", ("bad-csv", "d.csv", 1)),
        ("d.txt", b"ok\ncaf\xe9", ("file-not-utf8", "d.txt", 2)),
        ("d.pdf", "", ("unknown-filetype", "index.yml", 2)),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_a_broken_file_is_refused_with_its_line(mill, tmp_path, filename, data, place):
    with pytest.raises(Invalid) as caught:
        await mill.install(write(tmp_path, {"index.yml": index(filename), filename: data}))

    assert places(caught.value.problems) == [place]


async def test_metadata_tells_documents_of_one_name_apart(mill, tmp_path):
    entries = [f"- {{name: n, filename: {key}.txt, filetype: json, metadata: {{key: {key}}}}}\n" for key in "ab"]
    write(tmp_path, {"index.yml": "documents:\n" + "".join(entries), "a.txt": "1", "b.txt": "2"})
    await mill.install(tmp_path)
    await mill.install(tmp_path)

    found = await mill.store.documents.find({"name": "n"})
    assert [(document["metadata"], document["value"]) for document in found] == [({"key": "a"}, 1), ({"key": "b"}, 2)]


async def test_each_skill_keeps_its_own_references(mill, tmp_path):
    for name in ("one", "two"):
        skill = f"skill:\n  name: {name}\n  references:\n    - {{name: guide, filename: SKILL.md}}\n"
        await mill.install(write(tmp_path / name, {"skill.yml": skill, "SKILL.md": name}))

    assert [document["value"] for document in await mill.store.documents.find({"name": "guide"})] == ["one", "two"]
