"""What every back end promises about runs."""

import asyncio
from dataclasses import replace

import pytest

from flowmill import FlowmillError, State
from flowmill.core.problem import Problem
from flowmill.core.run import LogLine, Origin, Sight
from flowmill.core.usage import Usage
from flowmill.stores.runs import Entry, LogFilter, LostRun, RunFilter
from flowmill.stores.totals import Sums
from tests.support.stores import a_run, create, creating, finish


async def test_a_run_is_created_once_and_read_as_it_was_stored(store):
    fields = {"origin": Origin("é", "t"), "account": "b", "project": "p", "audience": "x", "guard": "y", "lane": "$l"}
    run = await create(store, "a1", "$é.w", labels={"a.b": "$c"}, parent="p", depth=1, **fields)
    with pytest.raises(FlowmillError, match="already exists"):
        await create(store, "a1")
    assert await store.runs.get("a1") == run

    run = replace(run, state=State.FAILED, started=1.0, finished=2.0, restarts=1, labels={})
    run.error, run.usage = Problem("code", "cause"), [Usage("m", 1, 2, 0.5)]
    await store.commit(store.runs.appending(run, [], [], update=True))

    assert [await store.runs.get("a1"), await store.runs.get("a")] == [run, None]
    assert [await store.runs.matching("a"), await store.runs.matching("b")] == [["a1"], []]


async def test_a_journal_is_read_whole_or_in_part(store):
    runs, run = store.runs, await create(store, "a")
    child = await create(store, "ab", parent="a")
    entries = [Entry(f"t[{n}]" if n else "t", b"%d" % n, {"d": b"above"}) for n in range(20)]
    await asyncio.gather(*(store.commit(runs.appending(run, [entry], [], update=False)) for entry in entries))
    recording = runs.recording(child, store.shelf("s").deleting("k"), lambda was: Entry("", b"%r" % was, {"e": b"own"}))

    assert await store.commit(recording) is False
    assert await runs.entries("a") == [b"first", *(entry.body for entry in entries)]
    assert [await runs.entries("a", 19), await runs.entries("ab")] == [[b"18", b"19"], [b"first", b"False"]]
    assert await runs.entries_at("a", [17, 0, 99]) == [b"first", b"16"]
    assert await runs.outer_entries("a") == [b"first", b"0"]
    assert [await runs.ends("a"), await runs.ends("none")] == [[b"first", b"19"], []]
    assert await runs.blobs("ab", ["d", "e"]) == {"d": b"above", "e": b"own"}


async def test_a_live_owner_keeps_its_run_and_a_replaced_one_commits_nothing(open_store):
    first, second = await open_store(), await open_store()
    run = await create(first, "a")
    assert not await second.runs.claim(replace(run), 1)
    await finish(first, run, State.FAILED)

    assert not await second.runs.claim(await second.runs.get("a"), 0)
    assert await second.runs.claim(await second.runs.get("a"), 1)
    putting = first.shelf("s").putting("k", b"")
    for write in (
        first.runs.appending(run, [Entry("t", b"late")], [], update=False),
        first.runs.recording(run, putting, lambda _: Entry("t", b"")),
        first.runs.fenced(run, putting),
    ):
        with pytest.raises(LostRun):
            await first.commit(write)

    assert await second.runs.ends("a") == [b"first"]
    assert await second.shelf("s").items() == {}


async def test_the_runs_of_a_process_that_has_gone_go_to_one_claimant(open_store):
    gone, *others = [await open_store() for _ in range(3)]
    for run_id, parent in [("b", None), ("a", None), ("child", "a")]:
        await create(gone, run_id, parent=parent)
    assert await others[0].runs.unowned() == []
    await gone.close()

    assert [run.id for run in await others[0].runs.unowned()] == ["b", "a"]
    (run,) = await others[0].runs.unowned(["a"])
    assert sorted(await asyncio.gather(*(store.runs.claim(replace(run), 1) for store in others))) == [False, True]


async def test_processes_that_ask_at_once_get_no_more_turns_than_the_lane_has(open_store):
    stores = [await open_store() for _ in range(3)]
    asking = [(store, await create(store, str(n), state=State.QUEUED, lane="l")) for n, store in enumerate(stores)]

    turns = await asyncio.gather(*(store.runs.take_turn(run, 2) for store, run in asking))
    assert sorted(turns) == [False, True, True]

    await stores[turns.index(True)].close()
    store, run = asking[turns.index(False)]
    assert await store.runs.take_turn(run, 2)
    assert (await store.runs.get(run.id)).state is State.RUNNING


async def test_runs_are_filtered_and_listed_newest_first(store):
    runs = [
        a_run("a", "x", State.SUCCESS, 1000.0, labels={"k": "1", "l": "2"}, origin=Origin("ann", "t"), audience="g"),
        a_run("b", "xy", State.FAILED, 2000.0, labels={"k": "1"}, audience="g"),
        a_run("c", "x", State.SUCCESS, 3000.0, parent="a", depth=1, origin=Origin("ann", "t"), guard="g"),
        replace(a_run("d", "z", State.FAILED, 4000.0), kind="agent"),
    ]
    await asyncio.gather(*(store.commit(creating(store, run)) for run in runs))
    cases = [
        ("dba", {}),
        ("dcba", {"children": True}),
        ("c", {"parent": "a"}),
        ("ba", {"before": "c"}),
        ("", {"before": "none"}),
        ("a", {"name": "x"}),
        ("ba", {"prefix": "x"}),
        ("d", {"kind": "agent"}),
        ("db", {"state": State.FAILED}),
        ("a", {"state": State.SUCCESS}),
        ("db", {"user": ""}),
        ("a", {"token": "t", "children": True}),
        ("b", {"since": 2000.0, "until": 4000.0}),
        ("ba", {"labels": {"k": "1"}}),
        ("a", {"labels": {"k": "1", "l": "2"}}),
        ("da", {"sight": Sight("ann", frozenset([""])), "children": True}),
    ]

    for expected, where in cases:
        found = "".join(run.id for run in await store.runs.find(RunFilter(**where), 9))
        assert (found, await store.runs.count(RunFilter(**where))) == (expected, len(expected)), where
    assert [await store.runs.find(RunFilter(), 1, 1), await store.runs.find(RunFilter(), 0)] == [runs[1:2], []]


async def test_only_a_finished_run_is_labelled_from_outside(store):
    run = await create(store, "a", labels={"old": "1", "kept": "2"})
    labelling = store.runs.labelling("a", {"old": None, "new": "3"})
    assert not await store.commit(labelling)
    await finish(store, run)

    assert await store.commit(labelling)
    (found,) = await store.runs.find(RunFilter(labels={"new": "3"}), 9)
    assert found.labels == {"kept": "2", "new": "3"}
    assert await store.runs.count(RunFilter(labels={"old": "1"})) == 0
    assert await store.runs.count(RunFilter(labels={"kept": "2", "old": "1"})) == 0


async def test_an_expired_run_leaves_its_labels_to_no_other(store):
    await finish(store, await create(store, "a", labels={"k": "1"}))
    await store.commit(store.runs.expiring(5.0, 0))
    await create(store, "b")

    assert await store.runs.find(RunFilter(labels={"k": "1"}), 9) == []


async def test_totals_count_each_finished_run_once(open_store):
    first, second = await open_store(), await open_store()
    spent = {"started": 1.0, "usage": [Usage("m", 1, 2, 0.5)]}
    await finish(first, await create(first, "a", created=90_000.0, **spent), finished=3.0)
    await finish(second, await create(second, "b", created=90_001.0, **spent), finished=4.0)
    await finish(first, await create(first, "c", "é", audience="g", **spent), State.FAILED)

    both = Sums(2, 5.0, 2, 2, 4, 1.0, 0)
    assert await first.runs.totals(["day", "name"], 1, 1e6) == {(86400, "w"): both}
    assert await first.runs.totals([], 0, 1e6, Sight("ann", frozenset([""]))) == {(): both}
    assert list(await first.runs.totals(["name", "model"], 0, 3600)) == [("é", ""), ("é", "m")]

    assert await second.runs.claim(await second.runs.get("c"), 1)
    assert await first.runs.totals(["hour", "state"], 0, 1e6) == {(90_000, "success"): both}
    assert await first.runs.totals([], 0, 3600) == {}


async def test_logs_are_searched_by_all_their_words_in_any_case(store):
    lines = [
        LogLine(1.0, "info", "load", "Read Café.csv quickly"),
        LogLine(2.0, "error", "load[1]", "csv café NOT read"),
        LogLine(3.0, "warning", "loader", " ".join(f"w{n}" for n in range(2000))),
    ]
    await store.commit(store.runs.creating(a_run("a"), [], lines))
    await store.commit(creating(store, a_run("b", "other", audience="g"), "ready"))
    everything = await store.runs.search_logs(LogFilter(), 9)
    lines.append(LogLine(1.0, "info", "", "ready"))
    cases = [
        ([1, 0], {"words": "READ cafe"}),
        ([0], {"words": "CAFÉ.csv"}),
        ([1], {"words": 'NOT "read*'}),
        ([], {"words": "rea"}),
        ([], {"words": ".*"}),
        ([2], {"words": "w1999 w7"}),
        ([2, 1], {"level": "warning"}),
        ([3], {"name": "other"}),
        ([3], {"runs": ["b"]}),
        ([1, 0], {"path": "load"}),
        ([1, 0], {"before": everything[1].number}),
        ([2, 1, 0], {"sight": Sight("ann", frozenset([""]))}),
    ]

    for places, where in cases:
        found = await store.runs.search_logs(LogFilter(**where), 9)
        assert [each.line for each in found] == [lines[place] for place in places], where
    assert [each[1:] for each in await store.runs.search_logs(LogFilter(), 1)] == [("b", "other", lines[3])]
    assert [await store.runs.logs("a"), await store.runs.logs("a", 2)] == [lines[:3], lines[2:3]]


async def test_a_letter_reaches_the_owner_once_and_lapses_with_the_run(open_store):
    owner, other = await open_store(), await open_store()
    run = await create(owner, "a")

    posts = [("a", "k.é", b"1"), ("a", "k.é", b"2"), ("none", "k", b"")]
    assert [await other.runs.post(*post) for post in posts] == [True, False, False]
    assert [await owner.runs.mail(), await other.runs.mail()] == [[("a", "k.é")], []]
    assert await owner.runs.letter("a", "k.é") == b"1"

    await finish(owner, run)
    assert [await owner.runs.mail(), await owner.runs.letter("a", "k.é")] == [[], None]
    assert not await other.runs.post("a", "late", b"")


async def test_old_runs_expire_with_all_that_is_theirs(store):
    ended = {"state": State.SUCCESS, "finished": 9.0}
    runs = [a_run("open"), a_run("old", state=State.FAILED, finished=1.0), a_run("child", parent="old")]
    runs += [a_run("grandchild", parent="child"), a_run("surplus", **ended), a_run("new", **ended)]
    await store.commit(store.together(*(creating(store, run, run.id) for run in runs)))
    await store.commit(store.batches.opening("job", "child", b"state"))

    shelf = store.shelf("expired")
    noted = store.runs.expiring(5.0, 0, lambda gone: shelf.putting(gone[0], b"", ranked=False))
    assert (await store.commit(noted), await shelf.items()) == (["old"], {"old": b""})
    assert await store.commit(store.runs.expiring(5.0, 1)) == ["surplus"]
    assert await store.commit(store.runs.expiring(5.0, 1)) == []
    assert [run.id for run in await store.runs.find(RunFilter(children=True), 9)] == ["new", "open"]
    assert [found.run for found in await store.runs.search_logs(LogFilter(), 9)] == ["new", "open"]
    assert [await store.runs.entries("grandchild"), await store.batches.state("job")] == [[], None]
