"""Cutting SQL into statements, and finding the places where values go."""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, nearest

SINGLE, DOUBLE, BACKTICK = r"'(?:[^']|'')*+'", r'"(?:[^"]|"")*+"', r"`(?:[^`]|``)*+`"
ESCAPED = r"'(?:[^'\\]|\\.|'')*+'"
CHANGES = {"insert", "update", "delete", "merge", "replace"}
QUERIES = {"select", "values", "table", "from", "show", "describe", "desc", "summarize", "pivot", "unpivot"}
_TRANSACTIONAL = {"begin", "start", "commit", "end"}
_ROUTINES = {"trigger", "procedure", "function", "event"}


class Syntax(NamedTuple):
    """By default, that of PostgreSQL and DuckDB."""

    quoted: str = rf"[eE]{ESCAPED}|{SINGLE}|{DOUBLE}|\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$"
    """Matches a string or a quoted name."""
    line_comment: str = r"--[^\r\n]*"
    nests_comments: bool = True
    quote: str = '"'

    def name(self, name: Any) -> str:
        if not isinstance(name, str) or not name or "\0" in name:
            raise FlowmillError("bad-identifier", f"{name!r:.100} cannot name a table or column", "give it as text")
        return self.quote + name.replace(self.quote, self.quote * 2) + self.quote

    def dotted(self, name: Any) -> str:
        """A name such as `schema.table`."""
        return ".".join(map(self.name, name.split(".") if isinstance(name, str) else [name]))


class Token(NamedTuple):
    kind: str
    """`space` (comments too), `quoted`, `value` for `:x`, `name` for `{x}`, `word` or `sign`."""
    text: str


class Statement(NamedTuple):
    tokens: tuple[Token, ...]
    verb: str
    """Its first word, or for `with`, the one that follows the named queries."""
    words: frozenset[str]

    @property
    def gives_rows(self) -> bool:
        return self.verb in QUERIES or "returning" in self.words

    @property
    def only_reads(self) -> bool:
        changes = self.words & {"insert", "update", "delete", "merge", "into", "nextval"}
        return self.verb in QUERIES and not changes

    @property
    def steers_transaction(self) -> bool:
        return self.verb in _TRANSACTIONAL or (self.verb == "rollback" and "to" not in self.words)


@lru_cache(maxsize=256)
def statements(text: str, syntax: Syntax) -> tuple[Statement, ...]:
    if "\0" in text:
        raise FlowmillError("bad-sql", "the query holds a NUL character", "remove it")
    found = tuple(_statement(tokens) for tokens in _cut(text.removeprefix("\ufeff"), syntax) if tokens)
    if not found:
        raise FlowmillError("bad-sql", "the query holds no statement", "write one, such as `select 1`")
    return found


def value_of(token: Token, values: Values) -> Any:
    name = token.text.strip(":{}")
    if name not in values:
        fix = nearest(name, values, f"add `{name}` to the task's `inputs`")
        raise FlowmillError("unbound-value", f"the query uses {token.text}, which has no value", fix)
    return values[name]


def rendered(
    tokens: tuple[Token, ...],
    values: Values | None,
    syntax: Syntax,
    bind: Callable[[Any], str],
    among: Callable[[list[Any], bool], str],
) -> str:
    """`bind` gives what stands for one value, and `among` what stands for `in (...)` or, if told so, `not in (...)`."""
    if values is None:
        return "".join(token.text for token in tokens)
    texts = [token.text for token in tokens]
    places = [place for place, token in enumerate(tokens) if token.kind != "space"]
    words = [*(texts[place].lower() for place in places), "", "", ""]  # the last ones also come before the first
    for index, place in enumerate(places):
        token = tokens[place]
        if token.kind == "name":
            names = value_of(token, values)
            texts[place] = ", ".join(map(syntax.dotted, names if isinstance(names, list) and names else [names]))
        elif token.kind == "value":
            value = value_of(token, values)
            brackets = words[index - 1] == "(" and words[index + 1] == ")"
            start = index - 1 - brackets
            if words[start] != "in":
                texts[place] = bind(value)
                continue
            negated = words[start - 1] == "not"
            for each in places[start - negated : index + 1 + brackets]:
                texts[each] = ""
            texts[place] = among(list(value) if isinstance(value, list | tuple | set) else [value], negated)
    return "".join(texts)


@cache
def _pattern(syntax: Syntax) -> re.Pattern[str]:
    # After a name, a bracket or a quote, a colon belongs to a slice or a struct: `list[1:n]`, `{'a':b}`.
    return re.compile(
        rf"(?P<space>\s+|{syntax.line_comment})|(?P<comment>/\*)|(?P<quoted>{syntax.quoted})"
        r"""|(?P<value>(?<![\w:\]'"]):[^\W\d]\w*)|(?P<name>\{[^\W\d][\w-]*\})|(?P<word>\w[\w$]*)|(?P<sign>.)""",
        re.DOTALL,
    )


def _tokens(text: str, syntax: Syntax) -> Iterator[Token]:
    pattern, start = _pattern(syntax), 0
    while found := pattern.match(text, start):
        kind, end = found.lastgroup or "", found.end()
        if kind == "comment":
            kind, end = "space", _comment_end(text, end, syntax.nests_comments)
        elif kind == "sign" and found[0] in "'\"":
            cause = f"the quote on line {text.count(chr(10), 0, start) + 1} of the query is never closed"
            raise FlowmillError("bad-sql", cause, "close it; a quote inside a string is written twice")
        yield Token(kind, text[start:end])
        start = end


def _comment_end(text: str, start: int, nests: bool) -> int:
    depth = 1
    for mark in re.compile(r"\*/|/\*" if nests else r"\*/").finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return len(text)


def _cut(text: str, syntax: Syntax) -> Iterator[list[Token]]:
    """At each semicolon that is outside brackets, and outside the `begin ... end` of a trigger or routine."""
    tokens: list[Token] = []
    first = previous = ""
    blocks = brackets = 0
    is_routine = False
    for token in _tokens(text, syntax):
        word = token.text.lower()
        if token.kind == "space" and not word.startswith("/*!"):  # MySQL runs what is in such a comment
            tokens += [token] if tokens else []
            continue
        if word == ";" and blocks <= 0 and brackets <= 0:
            yield tokens
            tokens, first, blocks, brackets, is_routine = [], "", 0, 0, False
            continue
        tokens.append(token)
        first = first or word
        brackets += (word == "(") - (word == ")")
        is_routine |= first == "create" and word in _ROUTINES and not brackets
        if is_routine and previous == "end":
            blocks += word in ("if", "loop", "while", "repeat")  # these were not counted when they began
        elif is_routine and previous != ".":
            blocks += word in ("begin", "case")
        blocks -= is_routine and word == "end" and previous != "."
        previous = word
    yield tokens


def _statement(tokens: list[Token]) -> Statement:
    words, outer, depth = [], [], 0
    for token in tokens:
        depth += (token.text == "(") - (token.text == ")")
        if token.kind == "word":
            words.append(token.text.lower())
            outer += [] if depth else words[-1:]
    verb = words[0] if words else ""
    if verb == "with":
        verb = next((word for word in outer if word in QUERIES or word in CHANGES), "select")
    return Statement(tuple(tokens), verb, frozenset(words))


def may_change_rows(text: str) -> bool:
    """In any dialect."""
    return re.search(r"\b(returning|delete\s+from|update\s+\S+\s+set|truncate)\b", text, re.IGNORECASE) is not None


def numbered(text: str) -> tuple[str, int]:
    """With `:p0`, `:p1` and so on in place of its question marks, and how many there are."""
    texts = [token.text for token in _tokens(text, Syntax())]
    places = [place for place, each in enumerate(texts) if each == "?"]
    for number, place in enumerate(places):
        texts[place] = f" :p{number} "
    return "".join(texts), len(places)
