"""A webhook's key starts runs, so it is kept from those who may only read the definition that spells it out."""

import re
from dataclasses import replace
from typing import Any

from flowmill.access.redaction import MASK
from flowmill.access.rights import Actor
from flowmill.access.roster import Reach
from flowmill.core.definition import Definition
from flowmill.core.problem import Denied
from flowmill.formats.workflow import read_definitions, secret_names


def as_shown(definition: Definition, actor: Actor) -> Definition:
    """Its source is the whole file, and so may hold other definitions' keys too."""
    if "ebhook" not in definition.source:
        return definition
    may_edit = actor.role in ("editor", "admin")
    beside = [definition, *read_definitions(definition.source, definition.at.file)[0]]
    keys = {key for each in beside if not (may_edit and actor.reach(each) is Reach.EDIT) for key in _keys(each)}
    if not keys:
        return definition
    pattern = re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, sorted(keys, reverse=True)))})(?![\w-])")

    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: masked(item) for key, item in value.items()}
        if isinstance(value, list):
            return [*map(masked, value)]
        return pattern.sub(MASK, str(value)) if value and pattern.search(str(value)) else value

    return replace(definition, body=masked(definition.body), source=masked(definition.source))


def to_take(definition: Definition, actor: Actor) -> Definition:
    """For a copy or an export, which would not work without its keys."""
    if as_shown(definition, actor) is not definition:
        cause = f"the file of {definition.name!r} spells out a webhook's key, which only its editors may read"
        raise Denied("not-yours", cause, "ask one of them to move the key to a secret")
    return definition


def _keys(definition: Definition) -> list[str]:
    """Not those that only name a secret."""
    body = definition.body
    if definition.kind == "flow":
        hooks = [each for each in body.get("triggers") or () if str(each.get("type")).endswith(".Webhook")]
        keys = [hook.get(name) for hook in hooks for name in ("key", "signedWith", "signed_with")]
    else:
        keys = [job.get("webhook") for job in body.get("jobs") or () if isinstance(job, dict)]
    return [str(key) for key in keys if key and "{{" not in str(key) and not any(secret_names(key))]
