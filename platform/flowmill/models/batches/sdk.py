"""What the SDKs of OpenAI and Anthropic have in common."""

import asyncio
from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from aiohttp import ClientError
from httpx_aiohttp.httpx2 import AiohttpTransport

from flowmill.core.caller import Caller
from flowmill.core.problem import FlowmillError
from flowmill.models.batches.api import BatchApi
from flowmill.models.failures import refusal, unreachable

_PLAIN_HEADERS = ("host", "accept", "accept-encoding", "content-type", "content-length", "user-agent")


class _SharedPool(AiohttpTransport):
    async def aclose(self) -> None:
        """The pool is not ours to close."""


class SdkApi(BatchApi):
    package: Any
    sdk: Any

    @abstractmethod
    def connect(self, **options: Any) -> Any: ...

    async def open(self, caller: Caller) -> None:
        session = self.line.adapter.network.session()

        def connect() -> Any:
            hooks = {"request": [self._without_the_operators]} if self.target.definitions_url else {}
            client = httpx2.AsyncClient(transport=_SharedPool(client=session), trust_env=False, event_hooks=hooks)
            # Given no key, an SDK would look for one on the machine.
            return self.connect(api_key=self.target.key or "none", http_client=client, max_retries=0, timeout=None)

        self.sdk = await asyncio.to_thread(connect)

    async def _without_the_operators(self, request: httpx2.Request) -> None:
        """An SDK adds headers from the process's environment, which a definition's server must not see."""
        kept = {name: value for name, value in request.headers.items() if name in _PLAIN_HEADERS}
        request.headers = httpx2.Headers(kept | {"authorization": f"Bearer {self.target.key or 'none'}"})

    @asynccontextmanager
    async def calling(self) -> AsyncIterator[None]:
        async with super().calling():
            try:
                yield
            except self.package.APIStatusError as error:
                status = 404 if error.status_code in (405, 501) else error.status_code
                raise refusal(self.target, status, error.response.text, error.response.headers) from None
            except (self.package.APIConnectionError, httpx2.HTTPError, ClientError) as error:
                cause = error.__cause__ or error
                raise (cause if isinstance(cause, FlowmillError) else unreachable(self.target, cause)) from None
