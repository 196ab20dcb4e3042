import asyncio
import os

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.core.problem import Conflict, Denied, FlowmillError, Invalid, NotFound
from flowmill.formats.yaml import load_yaml
from flowmill.formats.yaml_writer import dump_yaml
from tests.support.provider import Provider

SOURCE = """\
# Counts.
workflow:
  name: count  # its name
  title: Count
  outputs:
    workflow-status: "'executed'"
  tasks:
    - type: expression
      name: count
      outputs: {n: "1"}
"""
SCRIPT = "connector: {name: script, filetype: pyscript, filename: %s}"


@pytest.fixture
def ops(mill):
    return Operations(mill)


async def acting(mill, secret):
    return Operations(mill, await mill.users.authenticate(secret))


@pytest.mark.parametrize(
    ("source", "words", "line"),
    [
        (SOURCE + "      outputs: {}\n", "'outputs' is on line 10 and again on line 11", 11),
        (SOURCE + "  task: []\n", "`task` means nothing", 11),
        (SOURCE.replace("  name: count  # its name\n", ""), "no `name`", 3),
        (SOURCE.replace("  title: Count\n", ""), "no `title`", 3),
        (SOURCE.partition("  tasks")[0], "no `tasks`", 3),
        (SOURCE.replace("workflow-status", "status"), "`workflow-status`", 3),
    ],
)
async def test_saving_is_strict_and_says_where_and_how_to_fix(ops, source, words, line):
    with pytest.raises(Invalid) as refusal:
        await ops.definitions.save(source)
    [problem] = await ops.definitions.validate(source)
    assert words in problem["cause"] == refusal.value.problem.cause and problem["fix"] and problem["line"] == line
    assert await ops.definitions.list() == []


async def test_a_text_with_a_byte_order_mark_and_crlf_saves_as_the_clean_one(ops):
    await ops.definitions.save("\ufeff" + SOURCE.replace("\n", "\r\n"))
    assert (await ops.definitions.get("count"))["source"] == SOURCE


async def test_of_several_edits_to_one_revision_only_one_is_saved(ops):
    await ops.definitions.save(SOURCE)
    edits = [ops.definitions.save(SOURCE.replace("Count", f"Edit {n}"), base_revision=1) for n in range(5)]
    results = await asyncio.gather(*edits, return_exceptions=True)
    assert [result.code for result in results if isinstance(result, Conflict)] == ["stale-revision"] * 4
    assert len(await ops.definitions.revisions("count")) == 2


async def test_a_copy_keeps_comments_and_replaces_nothing(ops):
    await ops.definitions.save(SOURCE)
    await ops.definitions.copy("count", 'a: "b"')
    assert (await ops.definitions.get('a: "b"'))["source"] == SOURCE.replace("count  #", '"a: \\"b\\""  #')
    with pytest.raises(Conflict, match="name-taken"):
        await ops.definitions.copy('a: "b"', "count")


async def test_one_definition_of_several_in_a_text_can_be_edited_or_copied(ops):
    source = "mappings:\n- {name: a, outputs: {n: '1'}}\n- {name: b, outputs: {n: '1'}}"
    await ops.definitions.save(source)
    await ops.definitions.save(source.replace("1", "2"), only="b", base_revision=1)
    await ops.definitions.copy("b", "c")
    listed = await ops.definitions.list()
    assert [(each["name"], each["revision"]) for each in listed] == [("a", 1), ("b", 2), ("c", 1)]
    assert (await ops.definitions.get("c"))["body"] == {"name": "c", "outputs": {"n": "2"}}


async def test_a_rollback_brings_back_an_archived_name(ops):
    await ops.definitions.save(SOURCE)
    await ops.definitions.archive("count")
    with pytest.raises(NotFound, match="archived"):
        await ops.definitions.get("count")
    await ops.definitions.rollback("count", 1)
    assert (await ops.runs.start("count"))["revision"] == 2


async def test_built_ins_can_be_read_and_copied_but_not_archived(ops):
    assert "split-text" in [each["name"] for each in await ops.definitions.list(builtin=True)]
    await ops.definitions.copy("split-text", "mine")
    with pytest.raises(Conflict, match="built-in"):
        await ops.definitions.archive("split-text")


async def test_what_mirrors_a_project_file_is_refused_with_the_files_name(tmp_path):
    (tmp_path / "count.yml").write_text(SOURCE)
    async with Flowmill(project=tmp_path, environ={}) as mill:
        definitions = Operations(mill).definitions
        for change in (definitions.save(SOURCE), definitions.rollback("count", 1), definitions.archive("count")):
            with pytest.raises(Conflict, match=r"count\.yml"):
                await change
        await definitions.copy("count", "mine")
        assert [each["in_project"] for each in await definitions.list()] == [True, False]


async def test_a_posted_connector_reads_no_file_and_keeps_its_attachment(ops, tmp_path):
    (file := tmp_path / "script.py").write_text("private = 1")
    with pytest.raises(Invalid, match="missing-attachment"):
        await ops.definitions.save(SCRIPT % file)
    with pytest.raises(Invalid, match="script-syntax"):
        await ops.definitions.save(SCRIPT % file, attachment="def")
    await ops.definitions.save(SCRIPT % file, attachment="sent = 1")
    await ops.definitions.save(SCRIPT % "other.py")
    assert (await ops.definitions.get("script"))["attachment"] == "sent = 1"


async def test_a_long_text_that_changed_all_over_is_shown_as_replaced(ops):
    for mark in "ab":
        script = "".join(f"# {number}{mark * (number % 2)}\n" for number in range(10_000))
        await ops.definitions.save(SCRIPT % "script.py", attachment=script)
    lines = (await ops.definitions.diff("script"))["diff"].splitlines()
    assert (lines[2], lines[3], lines[-1], len(lines)) == ("@@ -1,10000 +1,10000 @@", "-# 0", "+# 9999b", 20_003)


TEXTS = st.text() | st.text(" \n\t\r'\"#:-.0o1ex<\x85\u2028\ufeff")
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXTS


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=10))
@example({"<<": ["no", "1e3", "0o7", "007", "12:30", "2025-01-01", "~", ".inf", "+.5", "a\n b \n\n", "=", 1e22]})
def test_a_body_is_written_as_yaml_that_reads_back_equal(value):
    assert repr(load_yaml(dump_yaml({"root": value}), "").value) == repr({"root": value})


async def test_documents_are_found_by_meaning_after_an_update(tmp_path):
    with Provider() as provider:
        async with Flowmill(
            tmp_path, environ=provider.environ, embedding_model="openai/text-embedding-3-small"
        ) as mill:
            documents = Operations(mill).documents
            first = await documents.save("notes", "apples", {"n": 1}, embed=True)
            await documents.save("notes", "wheat flour", embed=True)
            await documents.update(first["_id"], "rye bread")
            [found] = (await documents.search("notes", query="rye bread", limit=1))["documents"]
    assert (found["_id"], found["metadata"]) == (first["_id"], {"n": 1})


@pytest.mark.parametrize("name", ["", "..", "a/b", "a\\b", "a\0", "é" * 200, "\ud800"])
async def test_an_upload_needs_a_plain_name(ops, name):
    with pytest.raises(FlowmillError, match="bad-file-name"):
        await ops.files.upload(name, b"")


async def test_only_expired_uploads_are_pruned(ops):
    old, new = [(await ops.files.upload("a.txt", b"a"))["reference"] for _ in range(2)]
    os.utime(os.path.dirname(old), (0, 0))
    assert (await ops.files.prune(), os.path.exists(old), os.path.exists(new)) == (1, False, True)


async def test_a_token_cannot_make_or_revoke_a_stronger_one(mill, ops):
    strong = await ops.users.issue()
    weak = await ops.users.issue(role="runner", days=1)
    users = (await acting(mill, weak["secret"])).users
    for attempt in (users.issue(role="editor"), users.issue("other"), users.revoke(strong["id"])):
        with pytest.raises(Denied):
            await attempt
    made = await users.issue(days=30)
    assert (await (await acting(mill, made["secret"])).users.me())["role"] == "runner"
    assert made["expires"][:13] <= weak["expires"][:13]
    await users.revoke(made["id"])

    limited = await acting(mill, (await users.issue(workflows=["a"]))["secret"])
    with pytest.raises(Denied):
        await limited.users.issue(workflows=["a", "b"])


async def test_others_tokens_are_hidden_from_all_but_admins(mill, ops):
    theirs = await ops.users.issue()
    await ops.users.save("ada", "editor")
    own = await ops.users.issue("ada")
    users = (await acting(mill, own["secret"])).users
    assert [token["id"] for token in await users.tokens()] == [own["id"]]
    with pytest.raises(NotFound):
        await users.revoke(theirs["id"])
