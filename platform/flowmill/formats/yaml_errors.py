"""The YAML parser's complaints, in plain words."""

import re
from typing import Any

from yaml.reader import ReaderError

from flowmill.core.problem import Position, Problem

QUOTE = "put the whole value in double quotes, or on its own lines after `|`"
_INDENT = "line it up with the keys or dashes that it belongs with"
_OPENS_QUOTE = re.compile(r"""(?::|^\s*-)\s+(?:"(?:[^"\\]|\\.)*|'(?:[^']|'')*)$""")
_CLOSES_QUOTE = re.compile(r"""(?::|^\s*-)\s+(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')\s*(?:#.*)?$""")
NO_BREAK_SPACE = re.compile(r"[ -]*+(?:[\w-]{1,200}:)?\xa0")
LAID_OUT_WRONGLY = "the line is laid out with a no-break space, as in pasted text", "use plain spaces"
_LONGEST_LINE = 2000


def explain(error: Any, data: bytes, file: str) -> Problem:
    if isinstance(error, ReaderError):
        at = Position(file, data.count(b"\n", 0, error.position) + 1)
        cause = "the line holds a control character, or another that YAML does not allow"
        return Problem("yaml-syntax", cause, "remove it, and save the file as UTF-8", at)
    if "nesting depth" in error.problem:  # libyaml's own limit, which it meets while looking ahead
        at = Position(file, error.problem_mark.line + 1)
        return Problem("yaml-too-deep", "the values are nested too deeply", "flatten them", at)
    cause, fix, line = _diagnosis(error, [*data.decode(errors="replace").splitlines(), "", ""])
    column = error.problem_mark.column + 1 if line == error.problem_mark.line else 0
    return Problem("yaml-syntax", cause, fix, Position(file, line + 1, column))


def _diagnosis(error: Any, lines: list[str]) -> tuple[str, str, int]:
    """The cause, the fix and the line, counted from 0."""
    problem, context, mark = error.problem, error.context or "", error.problem_mark
    line, opened = mark.line, (error.context_mark or mark).line
    before, rest = lines[line][: mark.column], lines[line][mark.column :]
    indent = lines[line][: len(lines[line]) - len(lines[line].lstrip())]
    if "escape" in problem or "hexdecimal" in problem:
        cause = "a backslash inside double quotes starts an escape, and this is not one"
        return cause, "double the backslash, or put the value on its own lines after `|`", line
    if "quoted scalar" in context:
        return "a quote opens on this line and is never closed", "add the closing quote", opened
    if "\t" in indent or "tab character" in problem:
        return "the line is indented with a tab", "indent with spaces", line
    for number in (line, max(line - 1, 0)):
        if NO_BREAK_SPACE.match(lines[number]):
            return *LAID_OUT_WRONGLY, number
    if rest.startswith("```"):
        return "the line is a Markdown code fence, which is no part of the YAML", "remove it", line
    if before.strip() and (unclosed := _open_quote(lines, line)) is not None:
        return f"a quote opens on this line and runs on to line {line + 1}", "add the closing quote", unclosed
    if "mapping values are not allowed" in problem:
        if ": " in before:
            return "the value holds `: `, which YAML reads as the start of another key", QUOTE, line
        cause = "this key is read as part of the value above it"
        return cause, f"{_INDENT}, and check that the line above has `: ` after its key", line
    if "could not find expected ':'" in problem:
        return "the line is not `key: value`", "add a colon and a space after the key, or indent the line", opened
    if "flow" in context:
        cause = "a `{` or `[` starts a YAML mapping or list here, which does not end properly"
        return cause, f"close it; if it is an expression, {QUOTE}", opened
    if "cannot start any token" in problem or "alias" in context or "anchor" in context or "tag" in context:
        return f"a value cannot start with `{lines[opened][(error.context_mark or mark).column]}`", QUOTE, opened
    if "did not find expected" in problem and "block scalar" not in context:
        if before.strip():
            cause = f"the value ends at a quote or bracket, but the line goes on with `{rest.strip()[:30]}`"
            return cause, "put the whole value on its own lines after `|`, or in quotes that it does not hold", line
        return "the line's indentation fits nothing above it", _INDENT, line
    return f"this is not valid YAML: {problem}", f"check the indentation; if it is text, {QUOTE}", line


def _open_quote(lines: list[str], line: int) -> int | None:
    """The line above whose open quote the first quote of `line` closed, if there is one."""
    for number in range(line - 1, -1, -1):
        text = lines[number][:_LONGEST_LINE]
        if _CLOSES_QUOTE.search(text):
            return None
        if _OPENS_QUOTE.search(text):
            return number
    return None
