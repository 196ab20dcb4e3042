"""Stands in for a Qdrant server: qdrant-client's local mode, in memory, which all of a test's processes share."""

import asyncio
import warnings
from types import SimpleNamespace

import httpx
from qdrant_client import AsyncQdrantClient
from qdrant_client.http.exceptions import UnexpectedResponse


class LocalQdrant:
    def __init__(self, monkeypatch):
        self.settings = {"vectors": "http://qdrant.invalid:6333"}
        self.local = AsyncQdrantClient(":memory:")
        self.http = SimpleNamespace(client=SimpleNamespace(add_middleware=lambda _: None))
        self.calls = []
        self.before = {}
        """For a method's name, what is awaited once before its next call."""
        monkeypatch.setattr("flowmill.documents.qdrant.AsyncQdrantClient", lambda *args, **options: self)

    async def names(self):
        return [each.name for each in (await self.local.get_collections()).collections]

    async def close(self):
        pass

    def __getattr__(self, method):
        async def call(*args, **options):
            await self.before.pop(method, lambda: asyncio.sleep(0))()
            self.calls.append(method)
            try:
                with warnings.catch_warnings(action="ignore"):  # that it has no payload indexes, and no graph
                    return await getattr(self.local, method)(*args, **options)
            except ValueError as error:  # where a server answers with a status
                status = 404 if "not found" in str(error) else 409 if "already exists" in str(error) else 400
                raise UnexpectedResponse(status, "", str(error).encode(), httpx.Headers()) from None

        return call
