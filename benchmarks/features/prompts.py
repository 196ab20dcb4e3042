"""Models, batches and evals. The bare form is aiohttp, on the same stand-in, and records nothing."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import orjson

from benchmarks.features import data
from benchmarks.features.jobs import Job, define_workflow, feature, operation, turns, workflow
from benchmarks.features.site import Site, chat, each
from benchmarks.servers import CHAT

MODEL = {"name": "openai", "model": "gpt-4o-mini"}
ASK = {"type": "prompt", "name": "classify", "connector": MODEL, "outputs": {"result": "$"}}
ASK_ONCE = ASK | {"inputs": {"review": "$.get('text')"}}


@feature(100, "prompts")
async def prompts(site: Site, n: int) -> Job:
    loop = {"foreach": {"name": "text", "value": "$.get('texts')", "concurrent": True}}
    texts = data.texts(n, 60)

    def bare() -> Any:
        return each(site.ask, (f"review:\n{text}" for text in texts))

    return await workflow(site, [ASK_ONCE | loop], {"texts": texts}, bare)


@feature(20_000, "words")
async def long_prompt(site: Site, n: int) -> Job:
    text = data.words(data.Random(n), n)
    return await workflow(site, [ASK_ONCE], {"text": text}, lambda: site.ask(f"review:\n{text}"))


@feature(500, "orders")
async def prompt_with_schema(site: Site, n: int) -> Job:
    import jsonschema_rs

    order = {"type": "object", "required": ["id", "state"], "properties": {"state": {"enum": data.STATES}}}
    schema = {"type": "object", "required": ["orders"], "properties": {"orders": {"type": "array", "items": order}}}
    await site.define({"prompt": {"name": "extract", "title": "Extract", "instruction": "List.", "schema": schema}})
    text = orjson.dumps({"orders": data.orders(n)}).decode()

    async def bare() -> Any:
        found = orjson.loads(await site.ask(text, response_format={"type": "json_object"}))
        jsonschema_rs.validate(orjson.loads(orjson.dumps(schema)), found)
        return found

    return await workflow(site, [ASK_ONCE | {"name": "extract"}], {"text": text}, bare)


@feature(1000, "words")
async def streaming(site: Site, n: int) -> Job:
    text = data.words(data.Random(n), n)

    async def streamed(url: str, body: Any, key: str = "") -> str:
        headers = {"Authorization": f"Bearer {key}"}
        async with site.session.post(url + CHAT, json=body | {"stream": True}, headers=headers) as reply:
            chunks = [orjson.loads(line[6:]) async for line in reply.content if line.startswith(b"data: {")]
        return "".join(choice["delta"].get("content") or "" for chunk in chunks for choice in chunk["choices"])

    async def listened() -> str:
        events: list[Any] = []
        await site.mill.run(name, {"text": text}, listener=events.append)
        return "".join(event.data for event in events if event.kind == "text")

    tasks = [ASK_ONCE | {"connector": MODEL | {"stream": True}}]
    name = await define_workflow(site, tasks)
    job = await workflow(site, tasks, {"text": text}, lambda: streamed(site.address, chat(f"review:\n{text}")))
    job.doors["API"] = listened
    job.doors["HTTP"] = lambda: streamed(site.client.url, chat(text) | {"model": "chat"}, site.server.key)
    return job


@feature(10, "rounds")
async def tools(site: Site, n: int) -> Job:
    double = [{"type": "expression", "name": "double", "outputs": {"result": "2 * $.get('n')"}}]
    tool = await define_workflow(site, double, inputs={"n": "$.get('n')"})
    tasks = [ASK_ONCE | {"tools": [{"workflow": tool}], "config": {"max-rounds": 200}}]

    async def bare() -> Any:
        request = chat(str(n)) | {"tools": [{"type": "function", "function": {"name": "double"}}]}
        while (message := (await site.post(CHAT, request))["choices"][0]["message"]).get("tool_calls"):
            [call] = message["tool_calls"]
            result = orjson.dumps({"result": 2 * orjson.loads(call["function"]["arguments"])["n"]}).decode()
            request["messages"] += [message, {"role": "tool", "tool_call_id": call["id"], "content": result}]
        return message["content"]

    return await workflow(site, tasks, {"text": str(n)}, bare)


def _batch(ending: str, write: Callable[[Path, Any], Any], read: Callable[[Path], Any]) -> None:
    @feature(100, "rows of 20 columns", f"batch-{ending}")
    async def make(site: Site, n: int) -> Job:
        write(source := site.path(f"rows.{ending}"), data.rows(n, 20))

        async def bare() -> str:
            answers = await each(lambda row: site.ask(f"review:\n{row['c1']}"), rows := read(source), 64)
            results = [row | {"output": answer} for row, answer in zip(rows, answers, strict=True)]
            write(target := site.path(f"bare.{ending}"), results)
            return str(target)

        def config() -> dict[str, Any]:
            return {"from": f"data/{source.name}", "to": f"data/{next(turns)}.{ending}", "prompt": "classify"}

        async def start(surface: Any) -> Any:
            batch = config() | {"model": "openai/gpt-4o-mini", "columns": {"review": "c1"}}
            await surface.batches.start(batch)
            return batch["to"]

        def command() -> Any:
            source, target, prompt = config().values()
            options = ["--kind", "prompt", "--model", "openai/gpt-4o-mini", "--map", "review=c1"]
            site.command("batch", prompt, "--from", source, "--to", target, *options)
            return target

        job = operation(site, start, [], bare, seen=lambda name: [row["output"] for row in read(site.folder / name)])
        job.doors["CLI"] = command
        return job


_batch("csv", data.write_csv, data.read_csv)
_batch("jsonl", data.write_lines, data.read_lines)
_batch("parquet", data.write_parquet, data.read_parquet)


@feature(100, "rows")
async def batch_of_workflow(site: Site, n: int) -> Job:
    source = data.write_lines(site.path("rows.jsonl"), [{"review": text} for text in data.texts(n, 60)])
    config = {"from": "data/rows.jsonl", "to": "f'data/{$.(turn)}.jsonl'", "workflow": "classify-row"}
    tasks = [{"type": "batch", "name": "label", "config": config, "outputs": {"result": "$['file']"}}]

    async def bare() -> Path:
        answers = await each(lambda row: site.ask(f"review:\n{row['review']}"), data.read_lines(source), 64)
        rows = [{"output": {"answer": answer, "words": len(answer.split())}} for answer in answers]
        return data.write_lines(site.path("bare.jsonl"), rows)

    def seen(name: Any) -> Any:
        return [row["output"] for row in data.read_lines(site.folder / name)]

    return await workflow(site, tasks, {}, bare, seen=seen)


@feature(50, "rows, 2 variants")
async def evals(site: Site, n: int) -> Job:
    source = data.write_csv(site.path("rows.csv"), [{"review": text} for text in data.texts(n, 30)])
    variants = [{"name": name, "prompt": {"instruction": name}, "connector": MODEL} for name in ("Judge", "Rate")]
    keys = {"from": "data/rows.csv", "columns": ["review"], "variants": variants, "score": "len($['output'])"}
    await site.define({"eval": {"name": (name := f"eval-{next(turns)}"), **keys}})

    async def bare() -> Any:
        texts = [f"review:\n{row['review']}" for row in data.read_csv(source)]
        means = [sum(map(len, await each(site.ask, texts, 64))) / n for _ in variants]
        return {"result": {"variants": [{"scores": [{"value": mean}]} for mean in means]}}

    def seen(run: Any) -> list[float]:
        variants = (run[0] if isinstance(run, list) else run)["result"]["variants"]
        return [round(variant["scores"][0]["value"], 6) for variant in variants]

    return operation(site, lambda door: door.evals.start(name, again=True), ["eval", name, "--again"], bare, seen=seen)
