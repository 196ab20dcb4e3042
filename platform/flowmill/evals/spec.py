"""What stands under the root key `evals`."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import field, replace
from typing import Any, ClassVar

from flowmill.batch.options import RULES
from flowmill.core.codec import Values
from flowmill.core.problem import Problem, nearest
from flowmill.expressions.python import Expression
from flowmill.tasks.base import ConnectorUse
from flowmill.tasks.schemas import schema_problems
from flowmill.tasks.spec import Condition, Locate, Named, Reference, Spec, spec

Columns = list[str] | dict[str, str] | str
Minimum = float | dict[str, float] | None
BATCH_KEYS = {"from": "source", "budget": "budget", "concurrency": "concurrency", "delimiter": "delimiter"}
"""Those that are held to a batch's rules, with their fields."""


@spec
class Instruction(Spec):
    """A prompt, written in place."""

    closed: ClassVar = True

    instruction: str
    schema: Values | None = None

    def problems_at(self, at: Locate) -> Iterable[Problem]:
        return schema_problems(self.schema, at(self.written, "schema")) if self.schema else ()


@spec
class Variant(Spec):
    """One way to answer a row."""

    closed: ClassVar = True

    name: str = ""
    """By default, that of its prompt or workflow and its model."""
    prompt: str | Instruction | None = None
    """A prompt's name, or its `instruction` and `schema`."""
    workflow: str | None = None
    """In place of `prompt`. Its outputs are the row's output."""
    connector: ConnectorUse = field(default_factory=ConnectorUse)
    """The prompt's model."""
    columns: Columns = ""
    """In place of the eval's."""
    minimum: Minimum = None
    """In place of the eval's."""

    @property
    def label(self) -> str:
        named = self.workflow or (self.prompt if isinstance(self.prompt, str) else "")
        return self.name or " on ".join(filter(None, [named, self.connector.model])) or "prompt"

    def problems_at(self, at: Locate) -> Iterable[Problem]:
        if bool(self.prompt) == bool(self.workflow):
            yield Problem("bad-variant", "a variant takes a `prompt` or a `workflow`", "give exactly one", self.at)
        elif self.workflow and self.connector.written:
            cause = "a workflow's own tasks choose their models"
            yield Problem("bad-variant", cause, "remove `connector`", self.connector.at)
        elif isinstance(self.prompt, str) and ("{" in self.prompt or "\n" in self.prompt):
            fix = "write `prompt: {instruction: ...}`"
            yield Problem("bad-variant", "text under `prompt` is a prompt's name", fix, at(self.written, "prompt"))


@spec
class Eval(Named):
    """Variants that answer the same labelled rows, and how an answer is scored."""

    aliases: ClassVar = {"from": "source"}
    closed: ClassVar = True

    source: str | list[Any]
    """The labelled rows: a list, or a file, folder or glob."""
    columns: Columns
    """All that a variant gets of a row: a list of columns, or for each input the column that holds it."""
    variants: list[Variant]
    """The others are compared with the first."""
    score: dict[str, Condition] | Condition
    """Over `index`, `input` and `output`. It gives true, false or a number, and more is better."""
    minimum: Minimum = None
    """What every variant must reach: for the first score, or by the name of the score."""
    budget: float | None = None
    """USD for one run of all the variants."""
    concurrency: int | None = None
    """Rows at once."""
    format: str | None = None
    """Of `from`, where its name and content do not tell."""
    delimiter: str | None = None
    """Between the cells of a CSV."""
    header: bool | None = None
    """Whether a CSV's first line names its columns."""
    namespace: str = ""
    """As on a workflow."""
    context_variables: Values = field(default_factory=dict)
    """As on a workflow."""

    @property
    def scores(self) -> dict[str, Expression]:
        return self.score if isinstance(self.score, dict) else {"score": self.score}

    def sent_to(self, variant: Variant) -> dict[str, str]:
        """For each input, its column."""
        given = variant.columns or self.columns
        return given if isinstance(given, dict) else {c: c for c in (given if isinstance(given, list) else [given])}

    def minimums_of(self, variant: Variant) -> dict[str, float]:
        given = self.minimum if variant.minimum is None else variant.minimum
        return {} if given is None else given if isinstance(given, dict) else {next(iter(self.scores)): given}

    def references(self) -> Iterator[Reference]:
        for variant in self.variants:
            if isinstance(variant.prompt, str):
                yield Reference("prompt", variant.prompt, variant.at)
            if variant.workflow:
                yield Reference("workflow", variant.workflow, variant.at)

    def problems_at(self, at: Locate) -> Iterable[Problem]:
        for key, example in (("columns", "the columns to send"), ("variants", "a prompt"), ("score", "an expression")):
            if not getattr(self, key):
                yield Problem("bad-value", f"`{key}` is empty", f"give {example}", at(self.written, key))
        for key, name in BATCH_KEYS.items():
            fits, wanted = RULES[name]
            if (value := getattr(self, name)) is not None and not fits(value):
                where = at(self.written, key) if key in self.written else self.at
                yield Problem("bad-value", f"`{key}` cannot be {value!r}", f"give {wanted}", where)
        for score in self.scores.values():
            if "$" not in score.source or score.secret_name:
                fix = "write an expression such as $['output'] == $['input']['label']"
                yield Problem("bad-score", "this score does not look at the answer", fix, score.at)
        labels = [variant.label for variant in self.variants]
        for place, variant in enumerate(self.variants):
            if variant.label in labels[:place]:
                cause = f"two variants are named {variant.label!r}"
                yield Problem("repeated-name", cause, "give each a `name` of its own", variant.at)
        owners: list[Eval | Variant] = [self, *self.variants]
        for owner in owners:
            for problem in self._wrong_minimums(owner.minimum):
                yield replace(problem, at=at(owner.written, "minimum"))

    def _wrong_minimums(self, given: Minimum) -> Iterator[Problem]:
        for name in given if isinstance(given, dict) else ():
            if name not in self.scores:
                yield Problem("unknown-score", f"there is no score {name[:60]!r}", nearest(name, self.scores))
        if not all(map(math.isfinite, given.values() if isinstance(given, dict) else [given or 0])):
            yield Problem("bad-value", "a minimum is a finite number", "write, say, 0.8")
