"""A model writes a workflow, and is sent the validator's complaints until there are none. Nothing is stored or run."""

import re
from collections.abc import Callable
from typing import NamedTuple

from flowmill.app.drafts import read_draft
from flowmill.app.mill import Flowmill
from flowmill.core.caller import Caller
from flowmill.core.definition import Definition
from flowmill.core.problem import FlowmillError, Problem
from flowmill.formats.workflow.reference import format_reference
from flowmill.models import Chat, ModelChoice

LONGEST_WISH = 20_000
MOST_TOLD = 20
FENCED = re.compile(r"^```ya?ml[ \t]*\n(.*?)^```[ \t]*$", re.DOTALL | re.MULTILINE)
GUIDE = """\
You write workflows for Flowmill. Answer with one YAML file in a ```yaml block, and nothing else.

The file has one root key `workflow`. Define the prompts that it uses under the root key `prompts`, as a list.
A workflow's tasks run in order over one flat state, which starts as the caller's inputs.
`inputs`, `outputs` and `condition` hold Python expressions, in quotes. `$.get('key')` reads the state, but in a task's
`outputs` `$` is that task's result. Literal text there needs inner quotes: "'executed'". There are no imports.
Secrets are written `$NAME`, only under `context-variables`. Never write a key or a password itself.
Use `connector: {model: default}` unless a model is asked for. Add `jobs` only if a schedule or a trigger is asked for.
Prefer the built-in task types to `script`.

```yaml
workflow:
  name: label-reviews
  title: Label reviews
  description: Says how the writer of each review feels.
  schema:
    inputs: {required: [reviews], properties: {reviews: {type: array, items: {type: string}}}}
  outputs:
    labels: "$.get('labels')"
    workflow-status: "'executed'"
  tasks:
    - type: prompt
      name: label-review
      connector: {model: default}
      foreach: {name: review, value: "$.get('reviews')", concurrent: true}
      inputs: {text: "$.get('review')"}
      outputs: {labels: "$.get('sentiment')"}
prompts:
  - name: label-review
    instruction: Say how the writer of this review feels.
    schema: {type: object, required: [sentiment], properties: {sentiment: {enum: [positive, neutral, negative]}}}
```
"""


class Draft(NamedTuple):
    source: str
    definitions: list[Definition]
    problems: list[Problem]
    """Empty if it is valid."""


async def draft_workflow(
    mill: Flowmill, wish: str, model: str, rounds: int, caller: Caller, on_round: Callable[[Draft], None]
) -> Draft:
    """The first valid draft, or the last of `rounds`."""
    if not 0 < len(wish.strip()) <= LONGEST_WISH:
        raise FlowmillError(
            "bad-value", f"a description takes 1 to {LONGEST_WISH:,} characters", "say what it should do"
        )
    await mill.refresh()
    models, choice = mill.services.models, ModelChoice(model=model)
    # The reference would fill a small local model's context, and take it minutes to read.
    guide = GUIDE if models.chat_model(choice).startswith("local/") else f"{GUIDE}\n{format_reference()}"
    asked = [{"role": "system", "content": guide + await _stock(mill)}, {"role": "user", "content": wish}]
    messages = asked
    while True:
        reply = await models.chat(choice, Chat(messages, cache=False), caller)
        source = (found[1] if (found := FENCED.search(reply.text)) else reply.text).strip() + "\n"
        on_round(draft := await _checked(mill, source))
        if not draft.problems or (rounds := rounds - 1) < 1:
            return draft
        told = "\n".join(map(str, draft.problems[:MOST_TOLD]))
        complaint = f"The validator found these mistakes. Send the whole file again, put right.\n{told}"
        messages = [*asked, {"role": "assistant", "content": reply.text}, {"role": "user", "content": complaint}]


async def _checked(mill: Flowmill, source: str) -> Draft:
    definitions, problems = await read_draft(source, None, None, mill.catalog.find, mill.settings)
    if not problems and all(each.kind != "workflow" for each in definitions):
        problems.append(Problem("no-workflow", "the file has no workflow", "add the root key `workflow`"))
    for each in definitions:
        if await mill.catalog.find(each.kind, each.name):
            cause = f"there is a {each.kind} {each.name!r} already"
            problems.append(Problem("name-taken", cause, "choose another name", each.at))
    return Draft(source, definitions, problems)


async def _stock(mill: Flowmill) -> str:
    """Names alone: what the project's definitions say is not sent to the model."""
    names = [f"{each.kind} {each.name}" for each in await mill.store.definitions.current()][:200]
    return f"\nThese exist already, and may be used: {', '.join(names)}." if names else ""
