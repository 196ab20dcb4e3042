"""Holds what a run did against what its test expects."""

import ast
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from textwrap import indent
from typing import Any

from flowmill.core.codec import Values
from flowmill.core.jsontext import jsonable
from flowmill.core.problem import FlowmillError, Position, Problem, nearest
from flowmill.core.run import Run
from flowmill.expressions.python import Expression
from flowmill.expressions.python.compiler import Compiler
from flowmill.expressions.python.source import is_dollar, parse, quote, state_key
from flowmill.formats.workflow.tests import Expectation, Test
from flowmill.testing.differences import are_long, brief, differences
from flowmill.testing.places import Place, fits, has

MOST_SHOWN = 8
_READS_ENDING = re.compile(r"""\$\.run(\[|\.get\()['"](state|error)['"]""")
_LOOPS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.Lambda)


@dataclass
class Seen:
    """All that there is to expect something of. It is also what an expression sees besides `$`."""

    ended: Run
    calls: list[tuple[Place, Values]]
    files: dict[str, bytes | None]
    run: Values = field(default_factory=dict)

    @property
    def state(self) -> Values:
        return self.ended.outputs

    def secret(self, name: str) -> None: ...


def failures(test: Test, seen: Seen) -> Iterator[Problem]:
    run, expected = seen.ended, test.expectations
    if not run.state.ok and not any(map(_tells_ending, expected)):
        error = run.error or Problem(run.state.value, f"the run was {run.state}")
        yield Problem(error.code, error.cause, error.fix, error.at or test.at)
        return
    for each in expected:
        if isinstance(each, Expression):
            yield from _of_expression(each, seen)
        else:
            yield from (_unmet(cause, each.at) for cause in _of_map(each, seen))


def _tells_ending(expected: Expectation | Expression) -> bool:
    if isinstance(expected, Expression):
        return bool(_READS_ENDING.search(expected.source))
    return expected.state is not None or expected.error is not None


def _unmet(lines: list[str], at: Position | None) -> Problem:
    return Problem("unmet", "\n".join([lines[0], *(indent(line, "    ") for line in lines[1:])]), "", at)


def _of_map(expected: Expectation, seen: Seen) -> Iterator[list[str]]:
    run, error = seen.ended, seen.ended.error
    why = [f"{error.cause} [{error.code}]"] if error else []
    if expected.state not in (None, run.state.value):
        yield [f"the run ended as {run.state}, not as {expected.state}", *why]
    if expected.error is not None and not (error and fits(expected.error, {"code": error.code, "cause": error.cause})):
        yield [f"the run has no error {expected.error!r}", *(why or [f"it ended as {run.state}"])]
    for what, wanted, got in (("outputs", expected.outputs, run.outputs), ("keep", expected.keep, seen.run["keep"])):
        if wanted and wanted != (named := jsonable({key: got[key] for key in wanted if key in got})):
            yield [f"`{what}` is not as expected", *differences(wanted, named)]
    if expected.task:
        yield from _of_calls(expected, [call for place, call in seen.calls if place.is_meant_by(expected.task)])
    if expected.file:
        yield from _of_file(expected, seen.files)


def _of_calls(expected: Expectation, calls: list[Values]) -> Iterator[list[str]]:
    pattern, times = expected.with_, expected.times
    count = sum(pattern is None or fits(pattern, call) for call in calls)
    if count == times or (count and times is None):
        return
    how = "" if pattern is None else f" with {brief(pattern, 80)}"
    lines = [
        f"{expected.task!r} was called{how} {_times(count)}, not {'at least once' if times is None else _times(times)}"
    ]
    for number, call in enumerate(calls[:3] if pattern is not None and not count else (), 1):
        if isinstance(pattern, dict):
            lines += [f"call {number} of {len(calls)}:", *differences(pattern, _like(pattern, call))]
        else:
            lines += [f"call {number} of {len(calls)}: {brief(call, 600)}"]
    yield lines


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def _like(pattern: Any, value: Any) -> Any:
    """`value` without what the pattern does not ask about, so that only real differences show."""
    if has(pattern, value):
        return pattern
    if isinstance(pattern, dict) and isinstance(value, dict):
        return {key: _like(part, value[key]) for key, part in pattern.items() if key in value} or value
    return value


def _of_file(expected: Expectation, files: dict[str, bytes | None]) -> Iterator[list[str]]:
    written = {name: content for name, content in files.items() if content is not None}
    names = [name for name in written if has(expected.file, name)]
    if len(names) != 1:
        others = f"written: {', '.join(list(written)[:MOST_SHOWN]) or 'nothing'}"
        yield [f"{len(names) or 'no'} files were written as {expected.file}", others]
        return
    name, content = names[0], written[names[0]]
    if expected.text is not None and not has(expected.text, text := content.decode("utf-8-sig", errors="replace")):
        yield [f"the text of {name} is not as expected", *differences(expected.text, text)]
    if expected.rows is not None and (rows := rows_in(name, content)) != expected.rows:
        yield [f"the rows of {name} are not as expected", *differences(expected.rows, rows)]


def rows_in(name: str, content: bytes) -> list[Any] | None:
    """None if it is not a file of rows."""
    from flowmill.files.rows import Layout, read_rows

    try:
        return [row.error or jsonable(row.value) for row in read_rows(io.BytesIO(content), name, Layout())]
    except FlowmillError:
        return None


def _of_expression(expression: Expression, seen: Seen) -> Iterator[Problem]:
    try:
        if expression(seen.state, seen):
            return
    except FlowmillError as error:
        yield error.problem
        return
    tree, values = parse(expression.source), dict[ast.AST, Any]()
    Compiler(tree, values).program()(seen.state, seen, None)
    values |= {node: seen.state for node in ast.walk(tree) if is_dollar(node)}
    lines = [f"this is not true: {' '.join(expression.source.split())}", *dict.fromkeys(_parts(tree, values))]
    for key in _missing_keys(tree, seen.state):
        lines.append(f"there is no output {key!r}: {nearest(key, map(str, seen.state)) or 'there are none'}")
    yield _unmet(lines, expression.at)


def _parts(node: ast.AST, values: dict[ast.AST, Any]) -> Iterator[str]:
    """The values that decided it. In a loop, those of its last turn, which for `all` is the one that failed."""
    match node:
        case ast.Compare(left, [ast.Eq()], [right]) if left in values and right in values:
            got, wanted = values[left], values[right]
            if _is_written_out(left) and not _is_written_out(right):
                got, wanted = wanted, got
            if got != wanted and type(got) is type(wanted) and _is_large(got, wanted):
                yield "\n".join(differences(wanted, got))
                return
    if isinstance(node, ast.expr) and _is_written_out(node):
        return
    if not isinstance(node, (ast.Compare, ast.BoolOp, ast.UnaryOp, *_LOOPS)) and node in values:
        if not callable(values[node]):
            yield f"{quote(node)} is {brief(values[node])}"
        if not (isinstance(node, ast.BinOp) or (isinstance(node, ast.Call) and isinstance(node.func, ast.Name))):
            return
    for child in ast.iter_child_nodes(node):
        yield from _parts(child, values)


def _is_written_out(node: ast.expr) -> bool:
    return not any(isinstance(each, ast.Name) for each in ast.walk(node))


def _is_large(got: Any, wanted: Any) -> bool:
    return are_long(got, wanted) if isinstance(got, str) else isinstance(got, dict | list | tuple)


def _missing_keys(tree: ast.expr, outputs: Values) -> Iterator[str]:
    for node in ast.walk(tree):
        key = state_key(node)
        match node:
            case ast.Call(ast.Attribute(owner, "get"), [ast.Constant(str(name))]) if is_dollar(owner):
                key = name
        if key is not None and key not in outputs:
            yield key
