"""A page of the console that is open, as far as the server can tell, with no browser."""

import json
import re
from typing import Any, Self
from uuid import uuid4

import httpx
import socketio  # type: ignore[import-untyped]


class OpenPage:
    async def open(self, http: httpx.AsyncClient, html: str) -> Self:
        """`http` is signed in, and has fetched the page's `html`."""
        self.elements: dict[str, Any] = json.loads(re.findall(r"String\.raw`(.*?)`\)", html, re.S)[0])
        self._client = re.findall(r"client_id\W+([0-9a-f-]{36})", html)[0]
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

    async def close(self) -> None:
        await self._socket.disconnect()
