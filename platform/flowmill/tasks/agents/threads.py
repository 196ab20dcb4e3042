"""A conversation's earlier turns, kept for the caller who had them."""

from flowmill.access.rights import ENVIRONMENT
from flowmill.access.users import Users
from flowmill.core.codec import Values, decode, encode
from flowmill.core.ids import derived_id, digest
from flowmill.core.problem import FlowmillError
from flowmill.core.run import Origin
from flowmill.engine.attempt import Attempt
from flowmill.tasks.base import Services, TaskScope

THREADS = "threads"
"""A shelf of lists of turns. A turn is its id, what was asked, and the answer."""
MOST_CHARACTERS = 200_000
"""Of one thread."""


async def thread_key(thread: object, attempt: Attempt, scope: TaskScope) -> str:
    """Empty for no thread. A workflow has threads of its own, since its inputs may hold what its caller never sees."""
    if thread is None or thread == "":
        return ""
    if isinstance(thread, bool) or not isinstance(thread, str | int):
        raise FlowmillError("bad-value", f"`thread` gave {thread!r:.60}", "give an id, as text or a whole number")
    plan = attempt.walk.plan
    return digest(encode([await _holder(attempt.run.origin, scope), plan.kind, plan.name, str(thread)]))


async def earlier_messages(key: str, history: int, attempt: Attempt, services: Services) -> list[Values]:
    own = _turn_id(attempt)
    turns = [turn for turn in _turns(await services.store.shelf(THREADS).get(key)) if turn[0] != own]
    return [
        {"role": role, "content": content}
        for _, *said in turns[-history:]
        for role, content in zip(("user", "assistant"), said, strict=True)
    ]


async def save_turn(key: str, history: int, asked: str, answer: str, attempt: Attempt, services: Services) -> None:
    """Added to the thread as it is now. A task that is run again replaces its own turn."""
    mask = attempt.walk.ports.sealer.mask
    turn = [_turn_id(attempt), *(mask(text)[: MOST_CHARACTERS // 2] or "(nothing)" for text in (asked, answer))]

    def added(stored: bytes | None) -> bytes:
        turns = list(({each[0]: each for each in _turns(stored)} | {turn[0]: turn}).values())[-history:]
        size = sum(len(each[1]) + len(each[2]) for each in turns)
        while size > MOST_CHARACTERS:
            size -= sum(map(len, turns.pop(0)[1:]))
        return encode(turns)

    async def save() -> None:
        await attempt.commit(services.store.shelf(THREADS).updating(key, added))

    await attempt.once([THREADS, key, turn], save)


def _turns(stored: bytes | None) -> list[list[str]]:
    return decode(stored) if stored else []


def _turn_id(attempt: Attempt) -> str:
    return derived_id(attempt.run.id, attempt.walk.name, attempt.path)


async def _holder(origin: Origin, scope: TaskScope) -> list[str]:
    """A user's full tokens share their threads. A limited token is handed to someone else, and has its own.

    So has a job: it runs as its owner, but its events come from others.
    """
    if job := scope.run.get("schedule"):
        return ["job", origin.user, job]
    if origin.token not in ("", ENVIRONMENT):
        tokens = await Users(scope.services.store, scope.services.settings).tokens()
        if not any(each.id == origin.token and each.workflows is None and not each.bucket for each in tokens):
            return ["token", origin.token]
    return ["user", "" if origin.token == ENVIRONMENT else origin.user]
