"""A console page without a browser, on which any event can be sent."""

import asyncio

from benchmarks.open_page import OpenPage

ROUNDS = 6
CLOSERS = ("Cancel", "Close", "Not now", "Done")


class PageByHand(OpenPage):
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

    def _present(self):
        return [(key, element) for key, element in self.elements.items() if isinstance(element, dict)]
