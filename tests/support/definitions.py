"""Short ways to write and install definitions in tests."""

import itertools
import json

import yaml

_numbers = itertools.count()


def workflow(name, *tasks, outputs=None, **keys):
    """A workflow whose outputs are the state keys listed, or the expressions given."""
    if not isinstance(outputs, dict):
        outputs = {key: f"$.get({key!r})" for key in outputs or ()}
    body = {"name": name, "title": name, "outputs": {"workflow-status": "'executed'", **outputs}, "tasks": list(tasks)}
    return {"workflow": body | {key.replace("_", "-"): value for key, value in keys.items()}}


def agent(name, *steps, **keys):
    body = {"name": name, "title": name, "workflows": list(steps)}
    return {"agent": body | {key.replace("_", "-"): value for key, value in keys.items()}}


def task(type, name, **keys):
    return {"type": type, "name": name, **keys}


def compute(name, outputs, **keys):
    return task("expression", name, outputs=outputs, **keys)


def ask(name, inputs, outputs=None, model="gpt-4o-mini", **keys):
    """A prompt task on the OpenAI path."""
    connector = {"name": "openai", "model": model, **keys.pop("connector", {})}
    return task("prompt", name, connector=connector, inputs=inputs, outputs=outputs or {name: "$"}, **keys)


def rest_connector(name, url, *paths, **spec):
    operations = {path: {"get": {}, "post": {}} for path in paths}
    api = {"openapi": "3.0.0", "info": {"title": name}, "servers": [{"url": url}], "paths": operations, **spec}
    return {"connector": {"name": name, "filetype": "restapi", "apiSpec": api}}


def write(folder, definition):
    """A definition, as a dict or as YAML text, in a new file."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"definition-{next(_numbers)}.yml"
    # Through JSON, so that a dict used twice is not written as an alias.
    text = definition if isinstance(definition, str) else yaml.dump(json.loads(json.dumps(definition)), sort_keys=False)
    path.write_text(text)
    return path


async def install(mill, *definitions):
    for definition in definitions:
        await mill.install(write(mill.settings.home.parent / "files", definition))
