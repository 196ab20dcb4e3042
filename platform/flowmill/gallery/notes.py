"""What a project's file held when it was last read, so that it need not be read again until it changes."""

from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any

from flowmill.core.codec import decode, encode
from flowmill.core.definition import Definition
from flowmill.core.problem import Position, Problem
from flowmill.gallery.names import Name


def digest(*values: Any) -> bytes:
    return blake2b(encode(values), digest_size=16).digest()


def definition_digest(definition: Definition) -> bytes:
    return digest(definition.source, definition.attachment, definition.project_file)


@dataclass(slots=True)
class Note:
    """Paths are relative to the project."""

    stamps: dict[str, str] = field(default_factory=dict)
    """Of the file and of each that it names, taken before they were read."""
    expected: bool = False
    """Whether it was read as a file that must be ours."""
    definitions: list[tuple[Name, Position, bytes]] = field(default_factory=list)
    """With their digests. Empty if the file is broken."""
    blocked: list[Name] = field(default_factory=list)
    """If the file is broken, the names that it had or seems to have."""
    documents: list[bytes] = field(default_factory=list)
    """The digests of those last written."""
    listed: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @property
    def names(self) -> list[Name]:
        return [*(name for name, _, _ in self.definitions), *self.blocked]

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]

    def encoded(self) -> bytes:
        definitions = [[name, list(at), digested] for name, at, digested in self.definitions]
        problems = [[problem.severity, problem.plain()] for problem in self.problems]
        return encode([self.stamps, self.expected, definitions, self.blocked, self.documents, self.listed, problems])

    @classmethod
    def decoded(cls, data: bytes) -> "Note":
        stamps, expected, definitions, blocked, documents, listed, problems = decode(data)
        definitions = [(name, Position(*at), digested) for name, at, digested in definitions]
        problems = [replace(Problem.from_plain(plain), severity=severity) for severity, plain in problems]
        return cls(stamps, expected, definitions, blocked, documents, listed, problems)
