"""Forms that Machina's format allows, and that the gallery's templates use rarely or not at all."""

from datetime import UTC, datetime, timedelta

import pytest

from flowmill import Flowmill
from tests.support.api import Api
from tests.support.definitions import agent, ask, compute, install, rest_connector, task, workflow
from tests.support.probe import probe
from tests.support.provider import Provider


async def test_a_loop_whose_items_all_fail_gives_no_rows(mill, outside):
    outside.failing = {1, 2}
    outputs = {
        "one": "$.get('echo')",
        "whole": "$",
        "rows": "$.get('rows', [])",
        "wrapped": "[$.get('echo')]",
        "made": "[row for row in $.get('rows')] if $.get('ok') else None",
        "either": "$.get('rows') or []",
        "yaml": ["$.get('echo')"],
    }
    loop = probe("p", "$.get('item')", outputs, foreach={"value": "[1, 2]"}, continue_on_error=True)
    await install(mill, workflow("w", loop, outputs=list(outputs)))

    run = await mill.run("w")

    assert [run.outputs[key] for key in outputs] == [[None, None], [None, None], [], [], [], [], []]


async def test_an_item_that_is_resumed_is_still_reshaped_by_expr(mill, outside):
    each = {"name": "row", "value": "[{'id': 1}, {'id': 2}]", "expr": "$.get('id')"}
    call = task("workflow", "child", foreach=each, inputs={"n": "$.get('row')"}, outputs={"ids": "$.(row)"})
    await install(mill, workflow("child", probe("p", "$.get('n')")), workflow("w", call, outputs=["ids"]))
    outside.failing = {2}
    failed = await mill.run("w")
    outside.failing = set()

    assert (await mill.runs.resume(failed.id)).outputs["ids"] == [1, 2]


async def test_an_agent_resumes_past_an_item_whose_expr_was_allowed_to_fail(mill, outside):
    each = {"name": "n", "value": "[{'id': 1}, {}]", "expr": "$['id']"}
    steps = [{"name": "echo", "foreach": each, "continue_on_error": True, "outputs": {"all": "$.get('n')"}}]
    echo, last = workflow("echo", compute("c", {}), outputs=["n"]), workflow("last", probe("z"))
    await install(mill, echo, last, agent("a", *steps, {"name": "last"}))
    outside.failing = {"z"}
    failed = await mill.run("a")
    outside.failing = set()

    resumed = await mill.runs.resume(failed.id)

    assert (resumed.state, resumed.outputs["all"]) == ("warning", [1, None])


@pytest.mark.parametrize(
    "declared",
    [
        {"default": 5},
        {"required": False, "default": 5},
        {"type": "integer", "default": 5, "minimum": 1, "title": "Count"},
        {"type": "int", "description": "How many", "required": True, "default": 5},
    ],
)
async def test_a_declared_input_is_the_callers_value_or_its_default(mill, declared):
    await install(mill, workflow("w", compute("c", {}), inputs={"count": declared}, outputs=["count"]))

    assert (await mill.run("w")).outputs["count"] == 5
    assert (await mill.run("w", {"count": 2})).outputs["count"] == 2


async def test_an_input_that_is_a_json_schema_stays_data(mill):
    schema = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
    await install(mill, workflow("w", compute("c", {}), inputs={"schema": schema}, outputs=["schema"]))

    assert (await mill.run("w")).outputs["schema"] == schema


async def test_values_reach_an_api_as_they_were_written(mill):
    inputs = {"ids": "$.get('ids')", "locale": "en-us", "size": "10", "on": True, "none": "null", "empty": ""}
    use = {"name": "api", "command": "get-teams/{id}", "command_attributes": {"id": "sport:Team"}}
    load = task("connector", "load", connector=use, inputs=inputs, outputs={"reply": "$"})
    with Api({"ok": 1}) as api:
        flow = workflow("w", load, inputs={"ids": "103,104"}, outputs=["reply"])
        await install(mill, rest_connector("api", api.url, "/teams/{id}"), flow)

        assert (await mill.run("w")).outputs["reply"] == {"ok": 1}

    assert api.requests[0].path == "/teams/sport:Team"
    assert api.requests[0].query == {"ids": "103,104", "locale": "en-us", "size": "10", "on": "true", "empty": ""}


async def test_a_prompt_takes_messages_ranked_inputs_and_a_text_reply_read_as_json(tmp_path):
    messages = [{"role": "system", "content": "On {{ topic }}, as {json}."}, {"role": "user", "content": "{_2-b}"}]
    inputs = {"z": "1", "_10-topic": "'cats'", "_2-b": "[None]", "gone": "None", "timeout": "'30'"}
    outputs = {"n": "$.get('n')", "said": "$.get('choices')[0].get('message').get('content')"}
    prompt = {"prompts": [{"name": "p", "messages": messages}]}
    with Provider('```json\n{"n": 3}\n```') as provider:
        async with Flowmill(home=tmp_path / "home", environ=provider.environ) as mill:
            asking = ask("t", inputs, outputs, prompt={"name": "p"}, connector={"stream": True})
            await install(mill, prompt, workflow("w", asking, outputs=["n", "said"]))
            run = await mill.run("w")

    assert (run.outputs["n"], run.outputs["said"]) == (3, provider.reply)
    assert [message["content"] for message in provider.chats[0].messages] == [
        "On cats, as {json}.",
        "[null]",
        "_2-b:\n[null]\n\n_10-topic:\ncats\n\nz:\n1",
    ]


async def test_a_search_takes_stored_times_whole_metadata_and_operators_for_its_name(mill):
    now = datetime.now(UTC).replace(tzinfo=None)
    for name, hours in [("a", 3), ("b", 1), ("b", -1), ("c", 2)]:
        await mill.documents.save(name, {"start_time": now + timedelta(hours=hours), "h": hours}, {"x": 1, "y": 2})
    filters = {
        "metadata": "{'y': 2, 'x': 1}",
        "updated": {"$gt": "datetime.utcnow() - timedelta(days=1)", "$lt": "$.get('until') or None"},
        "$or": "[{'value.start_time': {'$gte': datetime.utcnow()}}, {'value.h': {'$in': $.(more-hours)}}]",
    }
    search = task(
        "document",
        "find",
        config={"action": "search"},
        sorters=["start_time", 1],
        filters=filters,
        inputs={"name": "{'$in': ['a', 'b']}", "search-limit": "'5'"},
        outputs={"hours": "[d['value']['h'] for d in $.get('documents')]"},
    )
    await install(mill, workflow("w", search, outputs=["hours"]))

    assert (await mill.run("w", {"more-hours": []})).outputs["hours"] == [1, 3]
