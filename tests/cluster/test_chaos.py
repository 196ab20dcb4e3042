"""Two servers and three workers carry out workflows, a batch and a schedule, while MongoDB and Temporal are each
restarted, one worker is killed and one is frozen. FLOWMILL_TEST_CHAOS_SCALE=0.1 makes it smaller."""

import json
from collections import Counter
from datetime import datetime
from itertools import pairwise

import pytest

from benchmarks.clusters import Cluster, own_services
from flowmill.cluster.worker import SHARDS_AT_ONCE
from tests.support.chaos import AT_ONCE, ROWS, SLOT_SECONDS, WITH_CHILD, WORKER_TIMEOUT, WORKFLOWS, Chaos, write_project
from tests.support.mongo import server_url
from tests.support.witness import witnessing

pytestmark = pytest.mark.timeout(1800)
OUTAGES = 2


@pytest.fixture(scope="module")
def chaos(tmp_path_factory):
    server_url()  # where the shared servers are not wanted, neither are these
    write_project(folder := tmp_path_factory.mktemp("chaos"))
    variables = {"FLOWMILL_WORKER_TIMEOUT": str(WORKER_TIMEOUT), "FLOWMILL_BATCH_SHARDS": "12"}
    with (
        witnessing(latency=0.5) as (witness, url),
        own_services() as services,
        Cluster(services, folder, OPENAI_BASE_URL=url, **variables) as cluster,
    ):
        chaos = Chaos(services, cluster, witness)
        try:
            chaos.go_through_it_all()
        finally:
            for name, process in chaos.processes.items():
                print(f"--- {name}\n{process.said()[-3000:]}")
        chaos.last = {call.question: call for call in witness.calls}
        chaos.lost = [call for call in witness.calls if chaos.last[call.question] != call]
        yield chaos


def test_every_run_ends_with_its_own_answers(chaos):
    assert len(set(chaos.runs)) == WORKFLOWS
    for n, run_id in enumerate(chaos.runs):
        run, steps = chaos.call(f"/api/runs/{run_id}"), ["first", "last"] + ["inner"] * (n % WITH_CHILD == 0)
        assert run["state"] == "success"
        assert [run["outputs"][step] for step in steps] == [f"echo:{chaos.last[f'run {n} {s}'].answer}" for s in steps]


def test_no_row_is_lost_and_each_is_counted_once(chaos):
    with open(chaos.cluster.folder / "results.jsonl") as lines:
        found = [(row["index"], row["output"]) for row in map(json.loads, lines)]
    assert found == [(n, f"echo:{chaos.last[f'row {n}'].answer}") for n in range(ROWS)]
    run = chaos.call(f"/api/runs/{chaos.batch}")
    assert (run["state"], sum(usage["calls"] for usage in run["usage"])) == ("success", ROWS)


def test_no_stored_answer_is_asked_for_again(chaos):
    calls = chaos.witness.calls
    for made, stored in chaos.stored_before:
        assert stored and not {calls[number].question for number in stored} & {call.question for call in calls[made:]}


def test_a_dead_or_frozen_worker_repeats_exactly_its_calls_in_flight(chaos):
    held = set(chaos.witness.held)
    assert {call for call in chaos.lost if call.number >= chaos.calm_from} <= held <= set(chaos.lost)
    assert max(Counter(call.worker for call in held if call.question.startswith("row")).values()) <= AT_ONCE


def test_an_outage_repeats_no_more_than_can_be_in_flight(chaos):
    early = [(call.worker, *call.question.split()[:2]) for call in {*chaos.lost} - {*chaos.witness.held}]
    rows_by_worker = Counter(worker for worker, kind, _ in early if kind == "row")
    calls_by_run = Counter(n for _, kind, n in early if kind == "run")
    print(f"repeated: {rows_by_worker}, and {calls_by_run.total()} calls of runs; held: {len(chaos.witness.held)}")
    # A worker's shards may be taken from it one after the other, each with all its places in use.
    assert max(rows_by_worker.values(), default=0) <= OUTAGES * SHARDS_AT_ONCE * AT_ONCE
    assert max(calls_by_run.values(), default=0) <= OUTAGES


def test_the_woken_worker_commits_nothing_that_it_had_and_takes_new_work(chaos):
    answered_late = {call.number for call in chaos.witness.held if call.worker == "frozen"}
    afterwards = {call.number for call in chaos.witness.calls[chaos.woken_at :] if call.worker == "frozen"}
    stored = chaos.stored()
    assert answered_late and not answered_late & stored
    assert afterwards and afterwards <= stored


def test_each_slot_has_one_run(chaos):
    ticks = [chaos.call(f"/api/runs/{run['id']}") for run in chaos.call("/api/runs?name=tick&limit=500")["runs"]]
    ticks = [run for run in ticks if datetime.fromisoformat(run["created"]).timestamp() < chaos.ended]
    assert {run["state"] for run in ticks} == {"success"}
    slots = sorted(datetime.fromisoformat(run["outputs"]["slot"]).timestamp() for run in ticks)
    assert {round(later - earlier, 2) for earlier, later in pairwise(slots)} == {SLOT_SECONDS}
    began = datetime.fromisoformat(chaos.call(f"/api/runs/{chaos.batch}")["created"]).timestamp()
    assert slots[0] < began + 2 * SLOT_SECONDS and slots[-1] > chaos.ended - 2 * WORKER_TIMEOUT
