"""A stored workflow, agent, prompt, mapping, connector, skill, flow or eval."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from flowmill.core.codec import Values
from flowmill.core.problem import Position

Kind = Literal["workflow", "agent", "prompt", "mapping", "connector", "skill", "flow", "eval"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True, slots=True)
class Definition:
    """One revision of a definition. Names are global per kind."""

    kind: Kind
    name: str
    body: Values
    """The YAML under the root key, as plain values."""
    source: str
    """The text of the file that holds it, perhaps among others. Compiling reads this, for its positions."""
    at: Position
    attachment: str = ""
    """The text of the file that a connector's `filename` names: its script or OpenAPI document."""
    template: str = ""
    """The template that installed it, if one did."""
    project_file: str = ""
    """The project file that it mirrors, relative to the project, if it does."""
    revision: int = field(default=0, compare=False)
    """Counts from 1 per name; 0 until stored."""
    saved: float = field(default=0.0, compare=False)
    author: str = field(default="", compare=False)
    """The user who saved this revision. Empty for someone at the machine, and for a project's file."""

    @property
    def namespace(self) -> str:
        return str(self.body.get("namespace") or "")
