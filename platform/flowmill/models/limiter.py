"""Finds a rate limit that the provider does not announce, and keeps to it."""

import asyncio
from collections import deque
from time import monotonic

# So many refusals among so many requests in a row are a limit. Fewer are noise, and slowing down would not help.
_REFUSALS, _AMONG = 6, 20
# A busy provider may refuse a share of calls at any pace. For a while after that shows, it takes this many.
_REFUSALS_IF_BUSY, _BUSY_SECONDS = 17, 60


class Limiter:
    """Holds nothing back until refusals come thick. Then every call pauses, and goes on at a measured pace.

    The allowance is empty each time the limit is hit, so what was accepted between two hits, over the time
    between them, is the limit. The pace starts just above it, and rises. That spends what built up
    during the pause, and notices a limit that was raised.
    """

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._sent = 0
        self._sent_at: deque[float] = deque(maxlen=8192)
        self._refused: dict[int, None] = {}
        self._rate = 0.0
        """Calls a second at the last measure; 0 if there is none."""
        self._futile = 0
        """Times in a row that slowing down has not helped."""
        self._busy_until = 0.0
        self._holding = False
        self._measured = True
        self._hit_at = self._hit_before = self._resume_at = self._next_at = 0.0
        self._sent_at_hit = self._sent_at_hit_before = 0

    async def admit(self) -> int:
        """Wait for a turn, first come first served. Returns the ticket to give to `refused`."""
        if self._holding:
            async with self._turn:
                while (wait := self._wait()) > 0:
                    await asyncio.sleep(wait)
        self._sent_at.append(monotonic())
        self._sent += 1
        return self._sent

    def refused(self, ticket: int, wait: float) -> None:
        """The provider answered 429, and would have us wait so many seconds."""
        self._refused[ticket] = None
        if len(self._refused) > 8192:
            self._refused = dict.fromkeys(list(self._refused)[4096:])
        if ticket <= self._sent_at_hit:
            return  # sent before the last hit, so it is no news
        near = range(max(ticket - _AMONG, self._sent_at_hit) + 1, ticket + 1)
        enough = _REFUSALS_IF_BUSY if monotonic() < self._busy_until else _REFUSALS
        if sum(other in self._refused for other in near) >= enough:
            self._hit_before, self._sent_at_hit_before = self._hit_at, self._sent_at_hit
            self._hit_at, self._sent_at_hit = monotonic(), self._sent
            self._resume_at = self._next_at = self._hit_at + max(wait, 0.25)
            self._holding, self._measured = True, False

    def _wait(self) -> float:
        """Seconds until the next turn. At 0, the turn has been taken."""
        now = monotonic()
        if now < self._next_at:
            return self._next_at - now
        if not self._measured:
            # Only now, after the pause, have the refusals of all that was in flight come in.
            self._measure()
        if self._rate:
            doubles_in = max(4 * (self._resume_at - self._hit_at), min(30, 150 / self._rate))
            age = (now - self._resume_at) / doubles_in
            if age < 3:
                # A timer that fires late must not cost turns, so the schedule may lag a little behind the clock.
                self._next_at = max(self._next_at, now - 0.05) + 1 / (self._rate * (1.1 + age**2))
                return 0
        self._rate, self._holding = 0, False
        return 0

    def _measure(self) -> None:
        if self._rate:
            seconds = self._hit_at - self._hit_before
            sent = self._sent_at_hit - self._sent_at_hit_before
        else:
            # A first guess: the provider took this much, and wants that long before it takes more.
            seconds = max(1.0, self._resume_at - self._hit_at)
            recent = sum(at > self._hit_at - seconds for at in self._sent_at)
            sent = min(recent, self._sent_at_hit - self._sent_at_hit_before)
        refused = sum(ticket > self._sent_at_hit - sent for ticket in self._refused)
        rate = max(0, sent - refused) / seconds
        # Under a real limit, a pace that is far too fast is mostly refused, and one near it lasts a while.
        futile = rate < 0.85 * self._rate and sent <= 3 * _AMONG and refused < 0.6 * sent
        self._futile = self._futile + 1 if futile else 0
        self._rate, self._measured = rate or self._rate, True
        if self._futile == 2:
            self._rate, self._busy_until = 0, monotonic() + _BUSY_SECONDS
