import json

import yaml

from flowmill.core.problem import FlowmillError
from flowmill.expressions.python import compile_expression, compile_value
from tests.support.needs import shared

EVALUATED = {"inputs", "outputs", "filters", "documents", "metadata", "command_attribute", "context-agent", "config"}


def expressions_of(owner):
    """Each evaluated value of a definition, task or step, and whether it may be a bare word."""
    for key, value in owner.items():
        if key in ("condition", "when", "gate"):
            yield value, False
        elif key in EVALUATED and isinstance(value, dict):
            for name, one in value.items():
                declares = key == "inputs" and isinstance(one, dict) and "type" in one
                if name not in ("action", "search-sorters") and not declares:
                    yield one, True
        elif key == "foreach":
            yield from ((value[name], True) for name in ("value", "expr") if name in value)
        elif key == "document_name":
            yield value, True
        elif key in ("tasks", "workflows", "workflow", "agent", "mapping", "mappings"):
            for inner in value if isinstance(value, list) else [value]:
                if isinstance(inner, dict):
                    yield from expressions_of(inner)


def test_every_expression_of_the_sound_templates_compiles():
    templates = json.loads(shared("corpus/gallery.json").read_text())
    count, failures = 0, []
    for template in (name for name, facts in templates.items() if not facts["defects"]):
        folder = shared("corpus/gallery") / template
        for dataset in yaml.safe_load((folder / "_install.yml").read_text())["datasets"]:
            path = folder / dataset["path"]
            for value, bare_words in expressions_of(yaml.load(path.read_text(), yaml.CSafeLoader) or {}):
                count += 1
                try:
                    compile_value(value) if bare_words else compile_expression(str(value), bare_words=False)
                except FlowmillError as error:
                    failures.append(f"{path}: {error}")
    assert failures == []
    assert count > 3000
