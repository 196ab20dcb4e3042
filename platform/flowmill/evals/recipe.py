"""All that decides a variant's answers. While it stays the same, earlier answers are used again."""

from contextlib import suppress
from typing import Any, NamedTuple

from flowmill.batch.work import PromptWork, Work
from flowmill.core.definition import Kind
from flowmill.core.ids import digest
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError, NotFound
from flowmill.engine.attempt import Attempt
from flowmill.evals.spec import Variant
from flowmill.tasks.base import TaskScope
from flowmill.tasks.prompt import PromptTask


class Recipe(NamedTuple):
    digest: str
    is_local: bool
    """Whether a model on this machine answers."""


async def recipe_of(variant: Variant, work: Work, attempt: Attempt, scope: TaskScope) -> Recipe:
    services = scope.services
    parts: list[Any] = [work.recipe, work.answerer, services.settings.max_output_tokens]
    if isinstance(work, PromptWork):
        services.models.line(work.choice, "chat")  # raises if its key is missing
        parts += [[message.role for message in work.prompt.messages], variant.connector.max_tokens]
        models = [services.models.chat_model(work.choice)]
    else:
        used, models = await _used_by(variant.workflow or "", attempt.run.version, scope)
        parts += [used, models, services.settings.defaults, services.settings.namespaces]
    return Recipe(digest(to_json(parts)), any(model.startswith("local/") for model in models))


async def _used_by(workflow: str, version: int, scope: TaskScope) -> tuple[list[Any], list[str]]:
    """The definitions that a workflow names, however indirectly, and the models that their prompts lead to."""
    names: list[tuple[Kind, str]] = [("workflow", workflow)]
    used, models = [], []
    for kind, name in names:
        with suppress(NotFound):  # a connector that stands for a model has no definition
            found = await scope.services.look_up(kind, name, version)
            used.append([kind, found.definition.body, found.definition.attachment])
            references = found.references() if hasattr(found, "references") else ()
            names += [each for each in dict.fromkeys((r.kind, r.name) for r in references) if each not in names]
            for step in found.steps() if kind == "workflow" else ():
                if isinstance(step, PromptTask):
                    with suppress(FlowmillError):  # the rows will say what is wrong with it
                        models.append(scope.services.models.chat_model(step.connector.model_choice(scope)))
    return used, models
