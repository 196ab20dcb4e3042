"""`flowmill demo`"""

import json
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from flowmill.access.rights import BATCH_WORKFLOW
from flowmill.app.mill import Flowmill
from flowmill.app.views import RunDetail, run_detail
from flowmill.app.wording import duration, problem_text
from flowmill.cli.output import note, one_line, show
from flowmill.cli.process import FAILED, OK
from flowmill.cli.progress import Display
from flowmill.gallery.library import builtin_templates

QUESTION = "How much does a guided tour cost?"
MESSAGE = "When is the bread course?"
REVIEWS = ["Wonderful bread, I love it.", "The parcel was late and the bag had split. Awful."]
NEXT = """
Next, make a project of your own, and give it your text:
  flowmill init
  cd knowledge-base
  flowmill run load-text source=notes --file text=PATH
  flowmill run ask question="..."
Or label a file of your own, row by row:
  flowmill batch sentiment --from reviews.csv --to labels.csv
With a key such as OPENAI_API_KEY or GEMINI_API_KEY set, the same files use that provider."""


class Stopped(Exception):
    """One of the demo's runs failed."""


def define(parser: ArgumentParser) -> None:
    parser.epilog = "It uses local models, whatever keys are set, unless FLOWMILL_MODEL names another."
    parser.set_defaults(command=demo)


async def demo(_: Namespace) -> int:
    # A key that happens to be set must not be spent on a demo.
    chosen = os.environ.get("FLOWMILL_MODEL") or os.environ.get("FLOWMILL_EMBEDDING_MODEL")
    environ = {name: value for name, value in os.environ.items() if chosen or name == "HF_TOKEN"}
    with TemporaryDirectory(prefix="flowmill-demo-") as home:
        async with Flowmill(home, environ=environ) as mill:
            if not chosen:
                note("The models run on this machine. The first time, about 820 MB are downloaded.\n")
            try:
                await _knowledge_base(mill)
                await _chat(mill)
                await _batch(mill)
            except Stopped as stopped:
                note(str(stopped))
                return FAILED
    note(NEXT)
    return OK


async def _knowledge_base(mill: Flowmill) -> None:
    await mill.install(builtin_templates()["knowledge-base"])
    show("1. Load two pages about a water mill, and embed them")
    run = await _run(mill, "load-sources")
    show(f"   {run['outputs']['passages']} passages stored {_footnote(run)}")

    show(f"\n2. Search them by meaning, and answer: {QUESTION}")
    run = await _run(mill, "ask", question=QUESTION)
    for passage in run["outputs"]["passages"]:
        show(f"   {passage['score']:.2f}  {one_line(passage['text'])}")
    show(f"   Answer: {one_line(run['outputs']['answer'] or '')}\n   {_footnote(run)}")


async def _chat(mill: Flowmill) -> None:
    await mill.install(builtin_templates()["chat-completions"])
    show(f"\n3. Chat over a baking school's notes: {MESSAGE}")
    await _run(mill, "load-snippets")
    run = await _run(mill, "chat-completions", messages=MESSAGE)
    show(f"   Reply: {one_line(run['outputs']['message'])}\n   {_footnote(run)}")


async def _batch(mill: Flowmill) -> None:
    show("\n4. Label reviews in a batch, with a checkpoint for each row")
    run = await _run(mill, BATCH_WORKFLOW, prompt="sentiment", **{"from": REVIEWS})
    for row in map(json.loads, Path(run["outputs"]["result"]["file"]).read_bytes().splitlines()):
        show(f"   {row['error'] or row['output']['sentiment']}  {REVIEWS[row['index']]}")
    show(f"   {_footnote(run)}")


async def _run(mill: Flowmill, name: str, **inputs: Any) -> RunDetail:
    with Display() as display:
        run = run_detail(await mill.run(name, inputs, listener=display.listen))
    if run["error"]:
        raise Stopped(problem_text(run["error"]))
    return run


def _footnote(run: RunDetail) -> str:
    """The model named is the last that the run used."""
    return f"({', '.join([*(usage['model'] for usage in run['usage'][-1:]), duration(run['seconds'])])})"
