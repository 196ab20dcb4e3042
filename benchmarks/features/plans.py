"""Expressions and control flow. The bare form is plain Python, which at its end commits each step to SQLite."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing
from functools import reduce
from itertools import accumulate
from typing import Any

import jq
import orjson

from benchmarks.features import data
from benchmarks.features.jobs import Job, Values, as_flow, define_workflow, feature, flow, workflow
from benchmarks.features.site import Site

RETURN = "core.debug.Return"


def kept(site: Site, inputs: Any, results: Iterable[Any]) -> list[Any]:
    """The least that a program does which has a record of its steps."""
    results = list(results)
    with closing(sqlite3.connect(site.path("steps.db"))) as store, store:
        store.execute("CREATE TABLE IF NOT EXISTS steps (result)")
        store.executemany("INSERT INTO steps VALUES (?)", ((orjson.dumps(each),) for each in (inputs, *results)))
    return results


def adding(count: int) -> list[Values]:
    """Each task adds a key to the state, so that the state grows with the plan."""
    sums = {f"sum{n}": f"$.get('sum{n - 1}', 0) + {n}" for n in range(count - 1)}
    sums["result"] = f"$.get('sum{count - 2}', 0) + {count - 1}"
    return [{"type": "expression", "name": key, "outputs": {key: source}} for key, source in sums.items()]


def adding_flow(count: int) -> list[Values]:
    sums = ["0", *(f"{{{{ (outputs.sum{n - 1}.value | number) + {n} }}}}" for n in range(1, count))]
    return [{"id": f"sum{n}", "type": RETURN, "format": source} for n, source in enumerate(sums)]


def last_sum(count: int) -> str:
    return f"{{{{ outputs.sum{count - 1}.value }}}}"


def over_items(*tasks: Values, at_once: int = 1) -> list[Values]:
    loop = {"id": "each", "type": "core.flow.ForEach", "values": "{{ inputs.items }}", "concurrencyLimit": at_once}
    return [loop | {"tasks": list(tasks)}]


def gathered(template: str) -> str:
    """A JSON list of what the template gives for each `item`."""
    return "[{% for item in inputs.items %}" + template + "{{ loop.last ? '' : ',' }}{% endfor %}]"


@feature(1000, "orders")
async def expression(site: Site, n: int) -> Job:
    tasks = """
    - type: expression
      name: pick
      outputs:
        result: >
          sorted([{'id': o['id'], 'city': o['customer']['address']['city'].upper(),
                   'pieces': sum(line['count'] for line in o['lines'])}
                  for o in $.get('orders') if o['state'] != 'returned'], key=lambda o: (o['city'], -o['pieces']))
    """
    orders = data.orders(n)

    def bare() -> Any:
        picked = [
            {
                "id": o["id"],
                "city": o["customer"]["address"]["city"].upper(),
                "pieces": sum(line["count"] for line in o["lines"]),
            }
            for o in orders
            if o["state"] != "returned"
        ]
        return kept(site, orders, [sorted(picked, key=lambda o: (o["city"], -o["pieces"]))])[0]

    return await workflow(site, tasks, {"orders": orders}, bare)


@feature(1000, "orders")
async def pebble_flow(site: Site, n: int) -> Job:
    line = "{{ o.id }} {{ o.customer.address.city | upper }} {{ o.lines | length }};"
    text = "{% for o in inputs.orders %}{% if o.state != 'returned' %}" + line + "{% endif %}{% endfor %}"
    orders = data.orders(n)

    def bare() -> Any:
        picked = (o for o in orders if o["state"] != "returned")
        lines = (f"{o['id']} {o['customer']['address']['city'].upper()} {len(o['lines'])};" for o in picked)
        return kept(site, orders, ["".join(lines)])[0]

    tasks = [{"id": "list", "type": RETURN, "format": text}]
    return await flow(site, tasks, "{{ outputs.list.value | toJson }}", {"orders": orders}, bare)


@feature(1000, "orders")
async def jq_flow(site: Site, n: int) -> Job:
    query, orders = 'map(select(.state == "paid")) | sort_by(.total) | map(.id)', data.orders(n)
    tasks = [{"id": "ids", "type": RETURN, "format": f"{{{{ inputs.orders | jq('{query}') | first }}}}"}]
    inputs = {"orders": orders}
    return await flow(
        site, tasks, "{{ outputs.ids.value }}", inputs, lambda: kept(site, orders, jq.all(query, orders))[0]
    )


@feature(1000, "orders, 20 steps")
async def large_state(site: Site, n: int) -> Job:
    orders, passed = data.orders(n), {"orders": "$.get('orders')"}
    outputs = passed | {"result": "len($.get('orders'))"}
    tasks = [{"type": "mapping", "name": f"pass{step}", "inputs": passed, "outputs": outputs} for step in range(20)]
    return await workflow(site, tasks, {"orders": orders}, lambda: kept(site, orders, [len(orders)] * 20)[-1])


@feature(200, "tasks")
async def long_plan(site: Site, n: int) -> Job:
    return await workflow(site, adding(n), {}, lambda: kept(site, {}, accumulate(range(n)))[-1], warm=True)


@feature(200, "tasks")
async def long_plan_flow(site: Site, n: int) -> Job:
    return await flow(
        site, adding_flow(n), last_sum(n), {}, lambda: kept(site, {}, accumulate(range(n)))[-1], warm=True
    )


@feature(4, "levels of 20 tasks")
async def deep_plan(site: Site, n: int) -> Job:
    def around(inner: list[Values], level: int) -> list[Values]:
        group = {"type": "group", "name": f"level{level}", "condition": "$.get('turn') >= 0"}
        return [group | {"tasks": steps[level * 20 : level * 20 + 20] + inner}]

    steps = adding(n * 20)
    tasks = reduce(around, reversed(range(n)), list[Values]())
    return await workflow(site, tasks, {}, lambda: kept(site, {}, accumulate(range(n * 20)))[-1], warm=True)


@feature(4, "levels of 20 tasks")
async def deep_plan_flow(site: Site, n: int) -> Job:
    def around(inner: list[Values], level: int) -> list[Values]:
        branch = {"id": f"level{level}", "type": "core.flow.If", "condition": "{{ flow.namespace == 'bench' }}"}
        return [branch | {"then": steps[level * 20 : level * 20 + 20] + inner}]

    steps = adding_flow(n * 20)
    tasks = reduce(around, reversed(range(n)), list[Values]())
    result = last_sum(n * 20)
    return await flow(site, tasks, result, {}, lambda: kept(site, {}, accumulate(range(n * 20)))[-1], warm=True)


@feature(100, "tasks")
async def graph(site: Site, n: int) -> Job:
    steps = [step | {"needs": [f"sum{at - 1}", f"sum{at // 2}"] if at else []} for at, step in enumerate(adding(n))]
    tasks = [{"type": "group", "name": "graph", "config": {"concurrency": 8}, "tasks": steps}]
    return await workflow(site, tasks, {}, lambda: kept(site, {}, accumulate(range(n)))[-1], warm=True)


@feature(100, "tasks")
async def graph_flow(site: Site, n: int) -> Job:
    needs = [[], *(sorted({f"sum{at - 1}", f"sum{at // 2}"}) for at in range(1, n))]
    steps = [{"task": step, "dependsOn": needed} for step, needed in zip(adding_flow(n), needs, strict=True)]
    tasks = [{"id": "graph", "type": "core.flow.Dag", "concurrent": 8, "tasks": steps}]
    return await flow(site, tasks, last_sum(n), {}, lambda: kept(site, {}, accumulate(range(n)))[-1], warm=True)


@feature(500, "items")
async def foreach(site: Site, n: int) -> Job:
    tasks = """
    - type: expression
      name: shout
      foreach: {value: "$.get('items')"}
      outputs: {result: "$.get('item').upper()"}
    """
    items = data.texts(n)
    return await workflow(site, tasks, {"items": items}, lambda: kept(site, items, map(str.upper, items)))


@feature(200, "items of 2 tasks")
async def foreach_flow(site: Site, n: int) -> Job:
    shout = {"id": "shout", "type": RETURN, "format": "{{ taskrun.value | upper }}"}
    echo = {"id": "echo", "type": RETURN, "format": "{{ currentEachOutput(outputs.shout).value }}"}
    items, result = data.texts(n), gathered("{{ outputs.echo[item].value | toJson }}")

    def bare() -> Any:
        return kept(site, items, (item.upper() for item in items for _ in range(2)))[1::2]

    return await flow(site, over_items(shout, echo), result, {"items": items}, bare)


@feature(300, "visits")
async def go_to(site: Site, n: int) -> Job:
    tasks = """
    - type: expression
      name: count
      outputs: {result: "$.get('result', 0) + 1"}
      next: "'count' if $.get('result') < $.get('n') else 'end'"
    """
    return await workflow(site, tasks, {"n": n}, lambda: kept(site, n, range(1, n + 1))[-1])


@feature(50, "runs")
async def child_runs(site: Site, n: int) -> Job:
    tasks = [
        {
            "type": "workflow",
            "name": await define_workflow(site, adding(3)),
            "foreach": {"value": "range($.get('n'))", "concurrent": True},
            "outputs": {"result": "$['result']"},
        }
    ]
    return await workflow(site, tasks, {"n": n}, lambda: kept(site, n, [0, 1, 3] * n)[2::3])


@feature(50, "runs")
async def child_runs_flow(site: Site, n: int) -> Job:
    await site.define(as_flow("child", adding_flow(3), last_sum(3), {}))
    tasks = over_items({"id": "call", "type": "core.flow.Subflow", "namespace": "bench", "flowId": "child"}, at_once=16)
    result, inputs = gathered("{{ outputs.call[item].outputs.result }}"), {"items": data.texts(n, 2)}
    return await flow(site, tasks, result, inputs, lambda: kept(site, inputs, [0, 1, 3] * n)[2::3])


@feature(100, "items")
async def wait_log_fail(site: Site, n: int) -> Job:
    tasks = """
    - type: group
      name: try
      foreach: {value: "range($.get('n'))", concurrent: true}
      continue_on_error: true
      outputs: {result: "$.get('item')"}
      tasks:
        - {type: wait, name: pause, config: {for: 0}}
        - {type: log, name: say, config: {message: "f'item {$.(item)}'"}}
        - {type: fail, name: refuse, condition: "$.get('item') % 2", config: {message: It is odd}}
    """
    steps = [step for item in range(n) for step in ({}, f"item {item}", None if item % 2 else item)]
    return await workflow(site, tasks, {"n": n}, lambda: kept(site, n, steps)[2::3])


@feature(30, "items")
async def wait_log_kv_flow(site: Site, n: int) -> Job:
    tasks = over_items(
        {"id": "pause", "type": "core.flow.Sleep", "duration": "PT0.000001S"},
        {"id": "say", "type": "core.log.Log", "message": "item {{ taskrun.value }}"},
        {"id": "check", "type": "core.execution.Assert", "conditions": ["{{ taskrun.value is not empty }}"]},
        {"id": "count", "type": "core.state.Set", "data": {"seen": "{{ taskrun.value }}"}},
        {"id": "set", "type": "core.kv.Set", "key": "key{{ taskrun.iteration }}", "value": "{{ taskrun.value }}"},
        {"id": "get", "type": "core.kv.Get", "key": "key{{ taskrun.iteration }}"},
        at_once=16,
    )
    tasks.append({"id": "lines", "type": "core.log.Fetch", "tasksId": ["say"]})
    items, values = data.texts(n), gathered("{{ outputs.get[item].value | toJson }}")
    result = "[{{ outputs.lines.size }}, " + values + "]"
    steps = [item for item in items for _ in range(6)]
    return await flow(site, tasks, result, {"items": items}, lambda: [n, kept(site, items, steps)[::6]])
