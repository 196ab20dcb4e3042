"""A project with a batch in it, and a provider to answer."""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from flowmill import Flowmill
from tests.support.definitions import install, task, workflow
from tests.support.provider import Provider

PROMPT = {"prompt": {"name": "label", "instruction": "Label {{text}}."}}


def batch(inputs=None, **config):
    """The workflow `w`, whose output `result` is its batch's. By default it reads in/ and writes out.jsonl."""
    work = {} if config.keys() & {"workflow", "embed"} else {"prompt": "label"}
    config = {"from": "in/", "to": "out.jsonl", **work} | {key.strip("_"): value for key, value in config.items()}
    model = "text-embedding-3-small" if config.get("embed") else "gpt-4o-mini"
    step = task("batch", "rows", connector={"name": "openai", "model": model}, config=config, outputs={"result": "$"})
    return workflow("w", step | ({"inputs": inputs} if inputs else {}), outputs=["result"])


def texts(count, prefix="row"):
    return [f"{prefix} {n}" for n in range(count)]


def text_of(request):
    return request.user.removeprefix("text:\n")


@dataclass
class Batches:
    mill: Flowmill
    provider: Provider
    folder: Path

    def put(self, name, texts):
        (self.folder / "in" / name).write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))

    def lines(self, file="out.jsonl"):
        return [json.loads(line) for line in (self.folder / file).read_text().splitlines()]

    def asked(self):
        """The texts that the provider got since the last look."""
        asked = sorted(map(text_of, self.provider.chats))
        self.provider.requests.clear()
        return asked

    async def run(self, *definitions):
        await install(self.mill, *definitions)
        return await self.mill.run("w")

    def another(self, **settings):
        return Flowmill(self.mill.settings.home, self.folder, self.provider.environ, **settings)


@asynccontextmanager
async def batches_in(tmp_path):
    (tmp_path / "project" / "in").mkdir(parents=True)
    with Provider(lambda request: text_of(request).upper()) as provider:
        async with Flowmill(tmp_path / "home", tmp_path / "project", provider.environ, model_attempts=1) as mill:
            await install(mill, PROMPT)
            yield Batches(mill, provider, tmp_path / "project")
