"""A console page without a browser, on which any event can be sent."""

import asyncio
import json
import re
from uuid import uuid4

import socketio

ROUNDS = 6
CLOSERS = ("Cancel", "Close", "Not now", "Done")


class PageByHand:
    async def open(self, http, html):
        """`http` is signed in, and has fetched the page's `html`."""
        self.elements = json.loads(re.search(r"String\.raw`(.*?)`\)", html, re.S)[1])
        self._client = re.search(r"client_id\W+([0-9a-f-]{36})", html)[1]
        self._socket = socketio.AsyncClient(reconnection=False, handle_sigint=False)
        self._socket.on("update", self.elements.update)
        await self._socket.connect(
            str(http.base_url),
            headers={"cookie": "; ".join(map("=".join, http.cookies.items()))},
            socketio_path="/console/_nicegui_ws/socket.io",
            transports=["websocket"],
        )
        ids = {"client_id": self._client, "tab_id": str(uuid4()), "document_id": str(uuid4())}
        assert await self._socket.call("handshake", ids)
        return self

    def links(self):
        targets = (element.get("props", {}).get("href") for _, element in self._present())
        return [f"/console{target}" for target in targets if target and target.startswith("/")]

    async def send_everything(self):
        """Each listener's event, once, in rounds, so that the dialogs that open are answered too. Gives how many.

        Empty fields get a text before anything is pressed. What would close a dialog or wipe a field comes last.
        """
        sent = set()
        for number in range(ROUNDS):
            due = []
            for key, element in self._present():
                props = element.get("props", {})
                for event in element.get("events", ()):
                    is_update = event["type"].startswith("update:")
                    fills = event["type"] == "update:value" and not (props.get("value") or props.get("model-value"))
                    undoes = (is_update and not fills) or event["type"] == "hide" or props.get("label") in CLOSERS
                    if event["listener_id"] not in sent and (not undoes or number >= ROUNDS - 2):
                        args = ['"1"' if fills else "null"] * is_update
                        due.append((not fills, int(key), event["listener_id"], args))
            for _, key, listener, args in sorted(due):
                sent.add(listener)
                event = {"id": key, "client_id": self._client, "listener_id": listener, "args": args}
                await self._socket.call("event", event)
            await asyncio.sleep(0.5 * bool(due))
        return len(sent)

    async def close(self):
        await self._socket.disconnect()

    def _present(self):
        return [(key, element) for key, element in self.elements.items() if isinstance(element, dict)]
