"""Starting workflows and agents, and reading their runs."""

from fastapi import APIRouter

from flowmill.app.views import RunDetail, run_view
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.server.machina.names import name_of
from flowmill.server.machina.records import problem_of, run_record, status_of, steps_of
from flowmill.server.machina.run_search import find_runs
from flowmill.server.machina.search import Searched
from flowmill.server.machina.wire import Body, an_object, failure, success
from flowmill.server.protocol import Json, Ops

router = APIRouter()

OPTIONS = ("agent-config", "stream", "stream_workflows", "skip_delay")


@router.post("/workflow/execute/{name:path}")
@router.post("/workflow/executor/{name:path}")
async def execute_workflow(name: str, body: Body, ops: Ops) -> Json:
    name = await name_of(ops.mill, "workflow", name)
    run = await ops.runs.start(name, unwrapped(body, "context-workflow"), kind="workflow")
    outputs = run["outputs"]
    data = {"workflow_run_id": run["id"], "status": status_of("workflow", run["state"]), "outputs": outputs}
    return _outcome(run, outputs | data)  # some clients look for the outputs in `data` itself


@router.post("/workflow/schedule/{name:path}")
async def schedule_workflow(name: str, body: Body, ops: Ops) -> Json:
    name = await name_of(ops.mill, "workflow", name)
    run = await ops.runs.start(name, unwrapped(body, "context-workflow"), kind="workflow", wait=False)
    return success({"workflow_run_id": run["id"], "status": "scheduled"})


@router.post("/agent/executor/{name:path}")
async def execute_agent(name: str, body: Body, ops: Ops) -> Json:
    delay = an_object(body.get("agent-config"), "`agent-config`").get("delay")
    if not isinstance(delay, bool | None):
        raise FlowmillError("bad-field", f"`agent-config.delay` is {delay!r:.80}", "write true or false")
    name = await name_of(ops.mill, "agent", name)
    run = await ops.runs.start(name, agent_inputs(body), kind="agent", wait=delay is False)
    data = {"agent_run_id": run["id"], "task_id": run["id"], "status": "scheduled"}
    if delay is not False:
        return success(data)
    return _outcome(run, data | {"status": status_of("agent", run["state"]), "response": run["outputs"]})


@router.get("/workflow/schedule/{run_id}")
@router.get("/execution/agent-run/{run_id}")
async def get_run(run_id: str, ops: Ops, compact: bool = False) -> Json:
    """Either path serves either kind: the CLI sends people to the second with a workflow's run."""
    run = await ops.runs.get(run_id, whole=True)
    record = run_record(run) | {"response": run["outputs"]}
    if run["kind"] == "workflow":
        return success(record | {"workflow_run_id": run["id"], "workflow_output": run["outputs"]})
    return success(record | await steps_of(ops, await ops.runs.locate(run["id"]), compact=compact))


@router.post("/execution/workflow-search")
async def search_workflow_runs(search: Searched, ops: Ops) -> Json:
    runs, total = await find_runs(ops, "workflow", search)
    return search.answer([run_record(run_view(run)) for run in runs], total)


@router.post("/execution/agent-search")
async def search_agent_runs(search: Searched, ops: Ops) -> Json:
    runs, total = await find_runs(ops, "agent", search)
    records = []
    for run in runs:
        response = {"response": (await ops.mill.runs.get(run.id)).outputs}
        records.append(run_record(run_view(run)) | response | await steps_of(ops, run, compact=search.compact))
    return search.answer(records, total)


def unwrapped(body: Values, wrapper: str) -> Values:
    """Clients send inputs under `wrapper`, beside it, or both."""
    return {key: value for key, value in body.items() if key != wrapper} | an_object(body.get(wrapper), f"`{wrapper}`")


def agent_inputs(body: Values) -> Values:
    inputs = unwrapped({key: value for key, value in body.items() if key not in OPTIONS}, "context-agent")
    if body.get("messages") and not inputs["messages"]:
        return inputs | {"messages": body["messages"]}
    return inputs


def _outcome(run: RunDetail, data: Values) -> Json:
    if problem := problem_of(run):
        return Json(failure(500, [problem]) | {"data": data}, 500)
    return success(data)
