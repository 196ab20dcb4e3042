"""The document task, from YAML to the store and back."""

import pytest

from flowmill.core.problem import Invalid
from flowmill.documents import Put

BULK = """
config: {action: bulk-update}
document_name: sport:game
documents: {items: "$.get('items')"}
metadata: {source: "'feed'"}
"""


def values(documents):
    return [document["value"] for document in documents]


@pytest.fixture
async def notes(mill):
    puts = [Put("note", {"n": n, "user": "ab"[n % 2], "title": f"T{n % 3}"}) for n in range(12)]
    return await mill.documents.put([*puts, Put("other", {"n": 0, "user": "a"})])


async def test_save_always_adds_one_document_for_each_name(run, mill):
    task = """
    config: {action: save}
    documents: {thread: "{'n': $.get('n')}", "{$.get('kind', 'none')}-draft": "[1]"}
    metadata: {agent: "'a'"}
    """
    await run(task, n=1, kind="post")
    saved = await run(task, n=1, kind="post")

    assert [(d["name"], d["value"], d["metadata"]) for d in saved] == [
        ("thread", {"n": 1}, {"agent": "a"}),
        ("post-draft", [1], {"agent": "a"}),
    ]
    assert await mill.documents.count() == 4


async def test_save_without_documents_takes_its_inputs(run):
    [saved] = await run("""{config: {action: save}, inputs: {name: voice, value: "{'a': 1}", metadata: {k: 2}}}""")

    assert (saved["name"], saved["value"], saved["metadata"]) == ("voice", {"a": 1}, {"k": 2})


async def test_update_finds_its_target_by_metadata_or_the_lack_of_it(run, mill):
    keyed = """{config: {action: update}, documents: {state: "$.get('v')"}, metadata: {key: "$.get('key')"}}"""
    bare = """{config: {action: update}, documents: {state: "$.get('v')"}}"""
    for task, key, value in [(keyed, 1, "a"), (keyed, 2, "b"), (bare, 0, "c"), (keyed, 1, "d"), (bare, 0, "e")]:
        await run(task, key=key, v=value)

    assert values(await mill.documents.search()) == ["d", "b", "e"]


async def test_update_by_id_replaces_the_value(run, mill, notes):
    task = """{config: {action: update}, filters: {document_id: "$.get('id')"}, documents: {note: "{'done': True}"}}"""
    await run(task, id=notes[3]["_id"])

    assert (await mill.documents.get(notes[3]["_id"]))["value"] == {"done": True}
    assert await mill.documents.count() == 13


async def test_update_by_filter_leaves_other_collections_alone(run, mill, notes):
    [updated] = await run("{config: {action: update}, filters: {value.n: 0}, documents: {other: 7}}")

    assert updated["_id"] == notes[-1]["_id"]
    assert await mill.documents.get(notes[0]["_id"]) == notes[0]


@pytest.mark.parametrize("action", ["update", "delete"])
@pytest.mark.parametrize("condition", ["$.get('u')", "$.get('u') or None", "{'$ne': $.get('u')}"])
async def test_none_in_a_filter_fails_a_change(run, mill, notes, action, condition):
    error = await run(
        f"""{{config: {{action: {action}}}, filters: {{value.user: "{condition}"}}, documents: {{note: 1}}}}"""
    )

    assert error.code == "none-in-filter"
    assert await mill.documents.search(limit=None) == notes


async def test_delete_removes_every_match(run, mill, notes):
    assert len(await run("{config: {action: delete}, filters: {name: note, value.user: a}}")) == 6
    assert await mill.documents.count() == 7


async def test_bulk_update_identifies_items_by_their_metadata_or_else_their_content(run, mill):
    await run(BULK, items=[{"score": 0, "metadata": {"id": 1}}, {"loose": 1}, {"loose": 2}])
    await run(BULK, items=[{"score": 3, "metadata": {"id": 1}}, {"loose": 1}, {"score": 4, "metadata": {"id": 1}}])

    assert [(d["value"], d["metadata"]) for d in await mill.documents.search({"name": "sport:game"})] == [
        ({"score": 4, "metadata": {"id": 1}}, {"source": "feed", "id": 1}),
        ({"loose": 1}, {"source": "feed"}),
        ({"loose": 2}, {"source": "feed"}),
    ]


async def test_bulk_save_adds_every_item(run, mill):
    await run(BULK.replace("bulk-update", "bulk-save"), items=[1, 1, {"metadata": {"id": 1}}, {"metadata": {"id": 1}}])

    assert await mill.documents.count() == 4


async def test_bulk_items_may_be_empty_but_must_be_a_list(run):
    assert await run(BULK, items=[]) == await run(BULK) == []
    assert (await run(BULK, items="abc")).code == "bad-value"


@pytest.mark.parametrize(
    ("config", "rest", "expected"),
    [
        ("", "", list(range(10))),
        ("search-limit: 2", "", [0, 1]),
        ("", "inputs: {search-limit: \"'3'\"}", [0, 1, 2]),
        ("search-limit: \"$.get('limit', 1)\"", "inputs: {search-limit: \"'3'\"}", [0]),
        ("search-limit: 2, search-sorters: [value.n, -1]", "", [11, 10]),
        ("search-limit: 3, search-sorters: [title, -1, n, -1]", "", [11, 8, 5]),
        ("search-limit: 3, search-sorters: [[value.user, -1], [value.n, 1]]", "", [1, 3, 5]),
        ("search-limit: 2, search-sorters: \"['n', -1]\"", "", [11, 10]),
        ("search-limit: 1", "sorters: [n, -1]", [11]),
        ("search-limit: 1, search-vector: false", "connector: {name: absent}", [0]),
    ],
)
async def test_search_limits_and_sorts(run, notes, config, rest, expected):
    found = await run(f"config: {{action: search, {config}}}\nfilters: {{name: note}}\n{rest}")

    assert [value["n"] for value in values(found)] == expected


@pytest.mark.parametrize(
    ("filters", "count"),
    [
        ("value.user: $.get('user')", 0),
        ("value.user: $.get('user') or None", 12),
        ("value.n: \"{'$gte': 9, '$lt': $.get('to') if $.get('to') else None}\"", 3),
        ("document_id: $.get('id')", 0),
        ("document_id: $.get('id') or None", 0),
        ("name: other", 0),
        ("updated: \"{'$gt': datetime.utcnow() - timedelta(hours=1)}\"", 12),
    ],
)
async def test_search_drops_only_a_none_that_is_spelled_out(run, notes, filters, count):
    task = "config: {action: search, search-limit: 99}\ninputs: {name: \"{'$in': ['note']}\"}\nfilters:\n  "

    assert len(await run(task + filters)) == count


async def test_outputs_see_times_as_datetimes_and_fall_back_to_the_state(run, notes):
    task = """
    config: {action: search}
    outputs: {found: "[(datetime.utcnow() - $.get('documents')[0]['updated']).days, $.get('given')]"}
    """
    assert await run(task, given="kept") == [0, "kept"]


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("config: {action: delete}", "needs `filters`"),
        ("config: {action: update}", "needs `documents`"),
        ("{config: {action: bulk-save}, documents: {items: '[]'}}", "needs `document_name`"),
        ("config: {action: serch}", "search"),
        ("config: {action: search, search-sorters: [updated]}", "not a sort order"),
        ("{config: {action: search}, filters: {$orr: []}}", r"write '\$or'"),
        ("{config: {action: search}, filters: {value.n: {$gtt: 1}}}", r"write '\$gt'"),
        ("""{config: {action: search}, filters: {value.n: "{'$exist': $.get('n')}"}}""", r"write '\$exists'"),
    ],
)
async def test_mistakes_are_refused_at_install(install, task, words):
    with pytest.raises(Invalid, match=words):
        await install(task)
