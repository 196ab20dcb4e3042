"""How each kind of container visits its children.

A child's path is its container's, then `/name`. After a name, `@2` marks a second visit by go-to, `[7]` an item, `{3}`
a round, `~2` a second try, `!1` the error handlers of an attempt, and `!!1` its cleanup.
"""

import time
from collections.abc import Awaitable
from functools import reduce
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from operator import or_
from typing import TYPE_CHECKING, Any

from flowmill.core.caller import Progress
from flowmill.core.codec import Values
from flowmill.core.plan import END, Branch, Graph, Loop, Node, Repeat, Scope, Sequence
from flowmill.core.problem import FlowmillError, Problem, nearest
from flowmill.core.run import State
from flowmill.engine.attempt import Attempt
from flowmill.engine.history import ROUNDS
from flowmill.engine.lines import Spawn
from flowmill.engine.outcome import SUCCESS, Line, Outcome

if TYPE_CHECKING:
    from flowmill.engine.walk import Walk

PER_TURN = 128
"""Items or visits that only compute run this many at a time, so that other runs and a cancel get their turn."""
MOST_VISITS = 10_000


async def children(walk: "Walk", node: Sequence, scope: Scope, path: str, line: Line, decision: Any = None) -> Outcome:
    if isinstance(node, Graph):
        return await graph(walk, node, scope, path, line)
    nodes = node.cases.get(decision, node.children) if isinstance(node, Branch) else node.children
    return await sequence(walk, nodes, scope, path, line)


async def sequence(walk: "Walk", nodes: tuple[Node, ...], scope: Scope, path: str, line: Line) -> Outcome:
    worst, prefix, index = SUCCESS, f"{path}/" if path else "", 0
    visits: dict[str, int] | None = None  # counted only once there has been a go-to
    places: dict[str, int] | None = None
    while index < len(nodes):
        node = nodes[index]
        name = node.name if visits is None else await _visit_name(walk, node, visits, line)
        outcome = await walk.visit(node, scope, prefix + name, line)
        index += 1
        if outcome is SUCCESS:
            continue
        worst = worst.worse(outcome)
        if outcome.stops(node.on_failure) or outcome.next == END:
            break
        if outcome.next is not None:
            visits = visits or dict.fromkeys((earlier.name for earlier in nodes[:index]), 1)
            places = places or {each.name: place for place, each in enumerate(nodes)}
            index = _place_of(outcome.next, places, node)
    return worst


async def _visit_name(walk: "Walk", node: Node, visits: dict[str, int], line: Line) -> str:
    count = visits[node.name] = visits.get(node.name, 0) + 1
    if count > MOST_VISITS and not line.replaying:
        cause = f"`next` has led to {node.name!r} more than {MOST_VISITS:,} times"
        raise FlowmillError("too-many-visits", cause, "give the loop a way out, or use `foreach`", node.at)
    if count % PER_TURN == 0:
        await walk.journal.committed(line.ticket)
    return node.name if count == 1 else f"{node.name}@{count}"


def _place_of(target: str, places: dict[str, int], source: Node) -> int:
    if target not in places:
        cause = f"`next` of {source.name!r} gave {target[:60]!r}, which is not a task beside it"
        raise FlowmillError("unknown-next", cause, nearest(target, [*places, "end"]), source.at)
    return places[target]


async def cleanup(walk: "Walk", node: Node, scope: Scope, path: str, line: Line, closing: list[Any]) -> Outcome:
    """Runs what follows a node's work, whose end is recorded in `closing`. Gives how the node is to end."""
    number, state, problem, outputs = closing
    outcome, path = Outcome(State(state), problem and Problem.from_plain(problem)), f"{path}!!{number}"

    def visit(nodes: tuple[Node, ...]) -> Awaitable[Outcome]:
        return sequence(walk, nodes, scope.closing(node, outcome.state, outcome.problem, outputs), path, line)

    try:
        outcome = outcome.worse(await visit(node.cleanup))
    except FlowmillError as error:  # from a go-to
        if walk.journal.failure is not None:
            raise
        outcome = outcome.worse(Outcome(State.FAILED, error.problem))
    if node.afterwards:
        await visit(node.afterwards)
    return outcome


async def graph(walk: "Walk", node: Graph, scope: Scope, path: str, line: Line) -> Outcome:
    """Children are known by their places, which come after those of all that they need."""
    prefix, places = f"{path}/" if path else "", {child.name: place for place, child in enumerate(node.children)}
    needs = [sorted({places[need] for need in node.needs.get(child.name, ())}) for child in node.children]
    above: list[int] = []  # a bit for each child that it needs, however indirectly
    for own in needs:
        above.append(reduce(or_, (above[need] | 1 << need for need in own), 0))
    sorter = TopologicalSorter(dict(enumerate(needs)))
    sorter.prepare()
    ready: list[int] = []
    found: dict[int, Scope] = {}  # what each saw as it started
    scopes: dict[int, Scope] = {}
    ended: dict[int, tuple[Outcome, Line]] = {}
    running, stopped = 0, False

    def start_ready(spawn: Spawn) -> None:
        nonlocal running
        for place in sorter.get_ready():
            heappush(ready, place)
        while ready and running != node.concurrency:
            child = node.children[place := heappop(ready)]
            if not stopped or _has_begun(walk, child, prefix + child.name, line):
                running += 1
                spawn(run(place, spawn))

    def seen_by(place: int) -> Scope:
        """From what its last need saw, so that a long graph costs no more than its length."""
        if not needs[place]:
            return scope.split([])
        last = needs[place][-1]
        unseen = above[place] ^ above[last]
        # Where two wrote one key the later wins, so all that follow the first unseen one are taken again.
        left, taken = above[place] & -(unseen & -unseen), []
        while left:
            taken.append(scopes[(left & -left).bit_length() - 1])
            left &= left - 1
        return found[last].split(taken)

    async def run(place: int, spawn: Spawn) -> None:
        nonlocal running, stopped
        child, own_line, found[place] = node.children[place], line.fork(), seen_by(place)
        scopes[place] = found[place].split([])
        for need in needs[place]:
            _follow(own_line, ended[need][1])
        outcome = await walk.visit(child, scopes[place], prefix + child.name, own_line)
        ended[place] = outcome, own_line
        sorter.done(place)
        stopped |= outcome.stops(child.on_failure) and not line.replaying
        if own_line.called_out:  # as in a loop, the place is free only once the result is safe
            await walk.journal.committed(own_line.ticket)
        running -= 1
        start_ready(spawn)

    try:
        await walk.lines.branch_out(start_ready)
    finally:  # also after a timeout, as a replay of it does
        scope.merge([scopes[place] for place in sorted(scopes)])
    worst = SUCCESS
    for _, (outcome, finished) in sorted(ended.items()):
        worst = worst.worse(outcome)
        _follow(line, finished)
    return worst


def _has_begun(walk: "Walk", node: Node, path: str, line: Line) -> bool:
    """Whether it was at work before a crash. A sibling's failure, which replays at once, must not abandon it."""
    if node.task is None:
        assert isinstance(node, Sequence)
        return any(_has_begun(walk, child, f"{path}/{child.name}", line) for child in node.children)
    past = walk.history.tasks.get(path)
    return past is not None and past.opened >= line.floor and past.position > walk.history.restarted


def _follow(line: Line, earlier: Line) -> None:
    line.floor, line.ticket = max(line.floor, earlier.floor), max(line.ticket, earlier.ticket)
    line.called_out |= earlier.called_out


async def repeat(
    walk: "Walk", node: Repeat, scope: Scope, path: str, line: Line, details: Values, attempt: Attempt | None
) -> tuple[Outcome, int]:
    """Gives the last round's outcome and number. Without an attempt, only replays."""
    rounds, wake, since = details.get(ROUNDS) or (0, 0.0, time.time())
    count = 0
    while True:
        count += 1
        if attempt and count > rounds > 0:
            await attempt.sleep_until(wake)
        inner = scope.inside(node, count)
        outcome = await sequence(walk, node.children, inner, f"{path}{{{count}}}", line)
        if count <= rounds:
            continue
        if attempt is None or not outcome.state.ok or await node.until(attempt, inner):
            return outcome, count
        if count == node.most or (node.longest is not None and time.time() + node.interval > since + node.longest):
            if node.must_hold:
                raise FlowmillError("never-true", f"its condition was still false after {count:,} rounds")
            return outcome, count
        rounds, wake = count, time.time() + node.interval
        attempt.note(ROUNDS, [rounds, wake, since])
        attempt.announce()


async def loop(walk: "Walk", node: Loop, scope: Scope, path: str, line: Line, items: list[Any]) -> Outcome:
    """Joins the items' outputs, unless the loop has failed for good."""
    inner, body = scope.inside(node, items), node.body
    outputs: list[Values | None] = [None] * len(items)
    troubles: dict[int, Outcome] = {}
    waiting = enumerate(items)
    done, stop_at = 0, len(items)
    wanted = len(items)  # after a failure, only those that have begun

    def begun() -> int:
        backwards = reversed(range(len(items)))
        return next((index + 1 for index in backwards if _has_begun(walk, body, f"{path}[{index}]", line)), 0)

    async def take_items() -> None:
        nonlocal done, stop_at, wanted
        # After a failure the calls in flight still finish: they are paid for.
        while (taken := next(waiting, None)) and taken[0] < wanted:
            index, item = taken
            fork, own = inner.fork(node, index, item), line.fork(is_item=True)
            outcome = await walk.visit(body, fork, f"{path}[{index}]", own)
            outputs[index] = fork.outputs
            if outcome is not SUCCESS and outcome.state is not State.SKIPPED:
                troubles[index] = outcome
                if outcome.stops(body.on_failure) or (outcome.state is State.FAILED and outcome.halts):
                    if stop_at == len(items) and not line.replaying:
                        wanted = begun()
                    stop_at = min(stop_at, index)
            done += 1
            if walk.family.listeners:
                walk.emit("progress", path, Progress(path, done, len(items)))
            # The place is free only once the result is safe, so a crash repeats no more than the calls in flight.
            if own.called_out or done % PER_TURN == 0:
                await walk.journal.committed(own.ticket)

    await walk.lines.fan_out(take_items, 1 if line.replaying else min(node.concurrency, len(items)))
    worst = SUCCESS
    for index in sorted(troubles):
        worst = worst.worse(troubles[index])
    if stop_at == len(items) or (node.on_failure == "warn" and not worst.halts):
        scope.join(node, outputs[:stop_at])
    return worst
