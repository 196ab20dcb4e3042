"""A busy `flowmill serve` on SQLite is killed, runs out of disk, finds its store locked and its clock moved, while its
provider hangs, resets and sends rubbish.

FLOWMILL_TEST_KILLS=200 is the full size, and FLOWMILL_TEST_SEED picks other work and faults. FLOWMILL_TEST_DISK names
a small file system that holds nothing else, which is then really filled.
"""

import json
import os
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack, closing
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import pytest

from tests.faults.machine import Machine, until
from tests.faults.ordeal import Ordeal
from tests.faults.outside import MISHAPS, Outside
from tests.faults.project import AT_ONCE, ITEMS, ROWS, SLOT_SECONDS, write_project
from tests.faults.users import ADMIN_KEY, KINDS, SECRET, Users
from tests.support.api import Api

KILLS, SEED = int(os.environ.get("FLOWMILL_TEST_KILLS", 12)), int(os.environ.get("FLOWMILL_TEST_SEED", 1))
DISK = os.environ.get("FLOWMILL_TEST_DISK")

pytestmark = [
    pytest.mark.timeout(600 + 20 * KILLS),
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets one process limit another's files"),
]


@pytest.fixture(scope="module")
def ordeal(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    with ExitStack() as stack:
        api = stack.enter_context(Api())
        write_project(project := folder / "project", api.url)
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=DISK)) if DISK else folder) / "home"
        environ = {"FLOWMILL_API_KEY": ADMIN_KEY, "OPENAI_BASE_URL": f"{api.url}/v1"}
        machine = Machine(project, home, environ, has_own_disk=bool(DISK))
        users = stack.enter_context(closing(Users(machine, project / "inbox")))
        stack.callback(machine.close)
        ordeal = Ordeal(machine, users, Outside(api, SEED), SEED)
        print(f"Seed {SEED}. The server's log is {folder / 'server.log'}")
        ordeal.go_through_it_all(KILLS)
        ordeal.paid = [call for call in ordeal.outside.calls if not call.mishap]
        ordeal.said = {call.question: call.answer for call in sorted(ordeal.paid, key=lambda call: call.life)}
        yield ordeal


def expected_outputs(ordeal, kind, n, run_id):
    said = ordeal.said
    match kind:
        case "loop":
            items = [said[f"loop {n} item-{i}"] for i in range(ITEMS)]
            return {"items": items, "said": said[f"loop {n} after {items[-1]}"]}
        case "parent":
            return {"said": said[f"parent {n} child"], "order": n}
        case "tools":
            return {"said": said[f"tools {n} first after {said[f'tools {n} first']}"]}
        case "flow":
            return {"read": run_id}
        case "batch" | "rows":
            return {}  # its file is checked apart
        case "unlucky":
            return {}  # after a timeout, its calls may reach the provider out of order
        case _:
            return {"said": said[f"{kind} {n} first"]}


def expected_documents(ordeal):
    said = ordeal.said
    for n, (kind, run_id) in ordeal.users.runs.items():
        if kind in ("loop", "approval", "hooked"):
            yield kind, n, expected_outputs(ordeal, kind, n, run_id)["said"]
        if kind == "hooked":
            yield "follower", n, None
        elif kind == "parent":
            yield from [("child", n, said[f"parent {n} child"]), ("apart", n, None)]
        elif kind == "tools":
            yield kind, n, said[f"tools {n} first"]
        elif kind == "rows":
            yield from ((kind, n, said[f"rows {n} row-{i}"]) for i in range(ROWS))
    yield from (("dropped", n, None) for n in ordeal.users.dropped)


def test_every_fault_and_every_kind_of_work_came_up(ordeal):
    users, calls = ordeal.users, ordeal.outside.calls
    print(f"\n{dict(ordeal.faults)}\n{dict(Counter(call.mishap for call in calls))}")
    print(f"{len(users.runs) + len(users.chats)} runs acknowledged, {users.refusals} requests refused with 503")
    print(f"{len(ordeal.paid)} calls paid for, {len(ordeal.paid) - len(ordeal.said)} of them repeated")
    assert ordeal.faults["kill"] >= KILLS and users.refusals
    assert {call.mishap for call in calls} == {None, *MISHAPS}
    assert {kind for kind, _ in users.runs.values()} >= {*KINDS} - {"chat", "key", "dropped"}
    assert users.chats and users.keys and users.dropped and users.approvals


def test_every_acknowledged_run_ends_with_its_own_answers(ordeal):
    for n, (kind, run_id) in ordeal.users.runs.items():
        run = ordeal.users.get(f"/api/runs/{run_id}")
        if kind == "doomed":
            assert (run["state"], run["error"]["code"]) == ("failed", "bad-credential")
        else:
            assert run["state"] == "success", run
            expected = expected_outputs(ordeal, kind, n, run_id)
            assert {key: run["outputs"][key] for key in expected} == expected
    for n, (run_id, answer) in ordeal.users.chats.items():
        stored = ordeal.users.get(f"/api/runs/{run_id}")["outputs"]["answer"]
        assert stored == answer == ordeal.said[f"chat {n} first"]


def test_no_other_run_is_stuck_failed_or_doubled(ordeal):
    runs = [run for run in ordeal.users.listed("children=true") if run["name"] not in ("tick", "dropped", "follower")]
    others = [(run["name"], run["state"], run["error"]) for run in runs if run["state"] != "success"]
    assert not (wrong := [each for each in others if each[0] != "doomed"]), str(wrong)
    found, sent = Counter(run["name"] for run in runs), Counter(kind for kind, _ in ordeal.users.runs.values())
    sent["flowmill-batch"], flows = sent.pop("batch") + sent.pop("rows"), sent.pop("flow")
    sent.update({"faults/flow": flows, "faults/subflow": flows})
    sent.update(child=sent["parent"], apart=sent["parent"], note=sent["tools"])
    assert {name: found[name] for name in sent} == sent


def test_no_row_of_a_batch_is_lost(ordeal):
    for n, (kind, run_id) in ordeal.users.runs.items():
        if kind in ("batch", "rows"):
            result = ordeal.users.get(f"/api/runs/{run_id}")["outputs"]["result"]
            assert (result["total"], result["failed"]) == (ROWS, 0)
            (file,) = ordeal.users.get(f"/api/runs/{run_id}/files")
            lines = ordeal.users.insist(f"/api/runs/{run_id}/files/{file['path']}").text.splitlines()
            answers = [ordeal.said[f"{kind} {n} row-{i}"] for i in range(ROWS)]
            expected = answers if kind == "batch" else [{"said": answer} for answer in answers]
            assert [json.loads(line)["output"] for line in lines] == expected


def test_each_write_happened_once(ordeal):
    def documents():
        page = {"next": 0}
        while page["next"] is not None:
            search = {"name": "once", "limit": 1000, "offset": page["next"]}
            page = ordeal.users.insist("/api/documents/search", search).json()
            yield from (tuple(each["value"].values()) for each in page["documents"])

    expected = Counter(expected_documents(ordeal))
    until("the last triggers have fired", lambda: len(list(documents())) >= expected.total(), 0.5)
    assert Counter(documents()) == expected
    for n in ordeal.users.keys:
        assert ordeal.users.get(f"/api/kv/faults/key-{n}")["value"] == n
    assert {len(set(keys)) for keys in ordeal.outside.orders.values()} == {1}


def test_an_acknowledged_answer_stands(ordeal):
    users = ordeal.users
    for run_id in (run_id for kind, run_id in users.runs.values() if kind == "approval"):
        assert len(users.approvals[run_id]) <= 1
        assert users.get(f"/api/runs/{run_id}")["outputs"]["word"] in (users.approvals[run_id] or users.words[run_id])


def test_no_committed_answer_is_asked_for_again(ordeal):
    calls = ordeal.outside.calls
    last = {call.question: call.number for call in calls}
    assert any(stored for stored, _ in ordeal.stored_before)
    assert [calls[n] for stored, made in ordeal.stored_before for n in stored if last[calls[n].question] >= made] == []


def test_only_calls_in_flight_are_repeated(ordeal):
    # On a slow machine a good answer, too, can miss the unlucky work's short timeout.
    lost = [
        call for call in ordeal.paid if ordeal.said[call.question] != call.answer and "unlucky" not in call.question
    ]
    for (life, kind, n), count in Counter((call.life, *call.question.split()[:2]) for call in lost).items():
        in_flight = AT_ONCE if kind in ("loop", "batch", "rows") else 1
        assert count <= in_flight * (ordeal.outages[life] + (life < ordeal.machine.lives)), (life, kind, n)
    # No call goes out on the strength of an answer that a crash could still take back.
    kept = set(ordeal.said.values())
    assert [
        call for call in ordeal.outside.calls if " after " in call.question and call.question.split()[-1] not in kept
    ] == []


def test_each_slot_has_one_run(ordeal):
    ticks = [ordeal.users.get(f"/api/runs/{run['id']}/result") for run in ordeal.users.listed("name=tick")]
    assert {run["state"] for run in ticks} == {"success"}
    slots = sorted(datetime.fromisoformat(run["outputs"]["slot"]).timestamp() for run in ticks)
    print(f"\n{len(slots)} slots")
    first = datetime.fromisoformat(ticks[-1]["outputs"]["slot"]).timestamp()
    assert len(set(slots)) == len(slots) and slots[-1] >= ordeal.ended
    for earlier, later in pairwise(slot for slot in slots if slot >= first):
        is_excused = any(left - SLOT_SECONDS <= earlier and later <= back + SLOT_SECONDS for left, back in ordeal.leaps)
        assert round(later - earlier, 2) == SLOT_SECONDS or is_excused, (earlier, later)


def test_the_store_is_sound(ordeal):
    assert ordeal.machine.query("PRAGMA integrity_check") == [("ok",)]


def test_faults_are_reported_and_are_never_internal_errors(ordeal):
    assert ordeal.users.surprises == []
    log = "".join(ordeal.machine.log)
    assert "Traceback" not in log, log[log.index("Traceback") - 200 :][:6000]


def test_no_secret_shows_anywhere(ordeal):
    users, masked = ordeal.users, set()
    for kind, run_id in users.runs.values():
        for view in ("", "/tasks?whole=true", "/logs", "/events", "/steps"):
            if "***" in users.insist(f"/api/runs/{run_id}{view}").text:
                masked.add(kind)
    for view in ("logs?limit=1000", "audit?limit=1000", "schedules", "batches", "definitions/hooked", "secret-uses"):
        users.insist(f"/api/{view}")
    assert masked >= {"parent", "doomed"}
    assert users.leaks == []
    assert [line for line in ordeal.machine.log if SECRET in line] == []
    files = [path for path in ordeal.machine.home.rglob("*") if path.is_file()]
    assert files and [path for path in files if SECRET.encode() in path.read_bytes()] == []
