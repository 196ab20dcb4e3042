"""A conversation on the screen. Its runs' ids stand in the address, which is how it outlasts a reload."""

from contextlib import suppress

from nicegui import ui

from flowmill.app.chat import streamed_turn
from flowmill.app.conversation import Exchange, next_inputs
from flowmill.console import asking, kit
from flowmill.console.chat.reply import Reply
from flowmill.console.controls import remember
from flowmill.console.typed_json import as_json, object_in
from flowmill.console.visit import Visit
from flowmill.core.problem import Conflict, FlowmillError
from flowmill.core.run import State

MOST_TURNS = 200
ID_SEPARATOR = "-"


class Talk:
    def __init__(self, visit: Visit, name: str, earlier: list[Exchange]) -> None:
        self._visit, self._name = visit, name
        self._exchanges: list[Exchange] = []
        self._running: str | None = None
        with ui.element().props("role=log aria-label=Conversation tabindex=0").classes("talk"):
            self._messages = kit.stack()
            self._hint = kit.stack().classes("hint")
        with self._hint:
            kit.empty(f"Talk to {name}", "Each answer is a run, with its prompts, time and cost a click away.", "forum")
        self._composer(earlier[-1].other_inputs if earlier else {})
        for exchange in earlier:
            reply = self._reply(exchange.said, exchange.run["id"])
            if exchange is earlier[-1] and not _is_over(exchange):
                self._catch_up(reply, exchange)
            else:
                self._end(reply, exchange)

    def _composer(self, others: dict[str, object]) -> None:
        with ui.element("form").classes("composer").on("submit.prevent", self._send, []):
            typed = as_json(others) if others else ""
            self._others = asking.text_area("Other inputs, as a JSON object", typed, rows=3)
            self._others.set_visibility(bool(others))
            with kit.line():
                kit.icon_button("tune", "Other inputs", lambda: self._others.set_visibility(not self._others.visible))
                self._field = ui.textarea(placeholder="Enter sends. Shift+Enter starts a new line.").classes("grow")
                self._field.props(f"autogrow autofocus rows=1 aria-label=Message maxlength={asking.LONGEST_EDITED}")
                asking.submits_on_enter(self._field)
                self._sender = kit.button("Send", icon="send", tone="primary").props("type=submit")
                self._stopper = kit.button("Stop", self._stop, icon="stop")
        self._set_busy(False)

    async def _send(self) -> None:
        if not (said := self._field.value.strip()) or self._stopper.visible:
            return
        if len(self._exchanges) >= MOST_TURNS:
            raise FlowmillError("long-chat", f"a conversation takes {MOST_TURNS} messages", "start a new one")
        self._set_busy(True)
        try:
            ops = await self._visit.ops()
            others = object_in(self._others.value, "the field of other inputs")
            inputs = await next_inputs(ops, self._name, self._exchanges, said, others)
            async with streamed_turn(ops, self._name, inputs) as turn:
                self._field.value = ""
                run_id = (await turn.active.saved()).id
                reply = self._reply(said, run_id)
                self._running = run_id
                ids = ID_SEPARATOR.join([*(each.run["id"] for each in self._exchanges), run_id])
                remember(kit.url("chat", model=self._name, runs=ids))
                async for piece in turn:
                    reply.add(str(piece))
            run = await (await self._visit.ops()).runs.get(run_id, whole=True)
            if not self._messages.is_deleted:
                self._end(reply, Exchange(said, run))
        finally:
            self._set_busy(False)

    async def _stop(self) -> None:
        if self._running:
            with suppress(Conflict):  # it ended first
                await (await self._visit.ops()).runs.cancel(self._running)

    def _catch_up(self, reply: Reply, exchange: Exchange) -> None:
        """The page was opened in mid-answer. Streamed text is not stored, so the answer comes whole."""

        async def look() -> None:
            now = exchange._replace(run=await (await self._visit.ops()).runs.get(exchange.run["id"], whole=True))
            if _is_over(now):
                timer.cancel()
                self._end(reply, now)
                self._set_busy(False)

        self._set_busy(True)
        self._running = exchange.run["id"]
        timer = self._visit.every(0.5, look)

    def _reply(self, said: str, run_id: str) -> Reply:
        self._hint.set_visibility(False)
        with self._messages:
            reply = Reply(said)
        reply.link(run_id)
        return reply

    def _end(self, reply: Reply, exchange: Exchange) -> None:
        reply.end(exchange)
        self._exchanges.append(exchange)

    def _set_busy(self, is_busy: bool) -> None:
        self._running = None
        self._sender.set_visibility(not is_busy)
        self._stopper.set_visibility(is_busy)


def _is_over(exchange: Exchange) -> bool:
    return State(exchange.run["state"]).finished or exchange.run["interrupted"]
