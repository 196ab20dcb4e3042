"""The mixed work. Each piece has a number `n`, which is in its questions and in all that it writes."""

from tests.support.definitions import ask, compute, task, workflow, write

ITEMS, ROWS, AT_ONCE, SLOT_SECONDS = 6, 12, 3, 2
RETRY = {"attempts": 50, "delay": "50ms"}
N, TEXT = {"n": "$.get('n')"}, {"text": "$.get('text')"}

FLOWS = """
id: flow
namespace: faults
inputs: [{id: n, type: INT}, {id: at, type: DATETIME, defaults: "{{ now() }}"}]
tasks:
  - id: each
    type: io.kestra.plugin.core.flow.ForEach
    values: [a, b]
    concurrencyLimit: 2
    tasks:
      - id: once
        type: io.kestra.plugin.core.kv.Set
        key: "flow-{{ inputs.n }}-{{ taskrun.value }}"
        value: "{{ execution.id }}"
        overwrite: false
  - {id: nap, type: io.kestra.plugin.core.flow.Sleep, duration: PT0.2S}
  - id: below
    type: io.kestra.plugin.core.flow.Subflow
    namespace: faults
    flowId: subflow
    inputs: {n: "{{ inputs.n }}"}
outputs: [{id: read, type: STRING, value: "{{ outputs.below.outputs.read }}"}]
---
id: subflow
namespace: faults
inputs: [{id: n, type: INT}]
tasks:
  - {id: once, type: io.kestra.plugin.core.kv.Set, key: "flow-{{ inputs.n }}-c", value: c, overwrite: false}
  - {id: get, type: io.kestra.plugin.core.kv.Get, key: "flow-{{ inputs.n }}-a", errorOnMissing: true}
outputs: [{id: read, type: STRING, value: "{{ outputs.get.value }}"}]
"""


def _asking(kind, step, output="said", **keys):
    inputs = {"text": f'f"{kind} {{$.(n)}} {step}"', **keys.pop("inputs", {})}
    return ask("answer", inputs, {output: "$.get('result')"}, **{"retry": RETRY, **keys})


def _saving(kind, said="$.get('said')", **keys):
    """Adds a document each time that it is carried out."""
    value = f"{{'kind': {kind!r}, 'n': $.get('n'), 'said': {said}}}"
    return task("document", "save", config={"action": "save"}, documents={"once": value}, **keys)


def _definitions(shop_url):
    each = {"value": f"list(range({ITEMS}))", "concurrent": AT_ONCE}
    order = {"url": f"{shop_url}/orders", "body": "{'n': $.get('n')}"}
    hook = {"name": "hook", "webhook": "$HOOK_KEY", "inputs": {"n": "$['body']['n']"}}
    after = {"name": "after", "after": "hooked", "inputs": {"n": "$['outputs']['n']"}}
    listing = {"type": "file", "config": {"action": "list", "from": "inbox/*.txt"}}
    poll = {"name": "poll", "interval": 0.3, "poll": listing, "inputs": {"files": "$['files']"}}
    often = {"name": "often", "interval": SLOT_SECONDS, "overlap": True, "missed": "all"}
    return (
        {"prompt": {"name": "answer", "instruction": "Answer."}},
        workflow(
            "loop",
            _asking("loop", "item-{$.(item)}", "items", foreach=each),
            _asking("loop", "after {$.(items)[-1]}"),
            _saving("loop"),
            outputs=["items", "said"],
        ),
        workflow("child", _asking("parent", "child"), _saving("child"), outputs=["said"]),
        workflow("apart", _saving("apart")),
        workflow(
            "parent",
            task("workflow", "child", inputs=N, outputs={"said": "$['said']"}),
            task("workflow", "apart", inputs=N, config={"wait": False}),
            task("wait", "nap", config={"for": 0.3}),
            task("http", "order", config=order, retry=RETRY, outputs={"order": "$['body']['order']", "reply": "$"}),
            task("log", "tell", config={"message": "str($.get('reply'))"}),
            outputs=["said", "order"],
            context_variables={shop_url: {"token": "$SHOP_KEY"}},
        ),
        workflow(
            "approval",
            _asking("approval", "first"),
            task("wait", "approve", config={"resume": {}}, outputs={"word": "$['word']"}),
            _saving("approval"),
            outputs=["said", "word"],
        ),
        workflow("hooked", _asking("hooked", "first"), _saving("hooked"), outputs=["said", "n"], jobs=[hook]),
        workflow("follower", _saving("follower"), jobs=[after]),
        workflow(
            "dropped",
            _saving("dropped", foreach={"name": "n", "value": "[int(f.split('/')[-1][:-4]) for f in $.get('files')]"}),
            jobs=[poll],
        ),
        workflow("note", _saving("tools", "$.get('text')"), outputs={"noted": "$.get('text')"}, inputs=N | TEXT),
        workflow("tools", _asking("tools", "first", tools=[{"workflow": "note", "inputs": N}]), outputs=["said"]),
        workflow("chat", _asking("chat", "first"), outputs={"answer": "$.get('said')"}),
        workflow("row", _asking("rows", "row-{$.(row)}"), _saving("rows"), outputs=["said"]),
        workflow("unlucky", _asking("unlucky", "first", inputs={"timeout": "1"}), outputs=["said"]),
        workflow(
            "doomed", _asking("doomed", "first", retry=None), context_variables={"openai": {"api_key": "$SHOP_KEY"}}
        ),
        workflow("tick", compute("when", {"slot": "$.run.get('slot')"}), outputs=["slot"], jobs=[often]),
        *FLOWS.split("---"),
    )


def write_project(folder, shop_url):
    (folder / "inbox").mkdir(parents=True)
    (folder / "flowmill.yml").write_text("model: openai/gpt-4o-mini\nstore-patience: 1\n")
    for definition in _definitions(shop_url):
        write(folder, definition)
