"""Short ways to write an agent and its tools in tests."""

import json

from tests.support.definitions import ask, compute, install, workflow
from tests.support.provider import Say

ORDER = workflow(
    "order",
    compute("find", {"status": "f\"order {$.get('number')} of {$.get('customer_id')} has shipped\""}),
    inputs={"number": {"type": "integer", "required": True}, "customer_id": "$.get('customer_id') or $.get('email')"},
    outputs=["status"],
    description="Where an order is.",
)


def helper(*tools, task=None, keys=None, **config):
    """The workflow `help`, which answers its input `question` with the output `answer`."""
    config = {key.replace("_", "-"): value for key, value in config.items()}
    step = ask("talk", {"question": "$.get('question')"}, {"answer": "$"}, tools=list(tools), config=config)
    return workflow("help", step | (task or {}), outputs=["answer"], **(keys or {}))


def calling(name, **arguments):
    return Say(calls=[(name, arguments)])


async def asked(mill, *definitions, **inputs):
    await install(mill, *definitions)
    return await mill.run("help", {"question": "Where is it?"} | inputs)


def results(provider):
    """What the model was last told of its calls, parsed where it is a JSON object."""
    return [
        json.loads(text) if text.startswith("{") and text.endswith("}") else text for text in provider.chats[-1].results
    ]
