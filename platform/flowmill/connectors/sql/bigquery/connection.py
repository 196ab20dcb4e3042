"""Google's client, which blocks, on a thread of its own and over our guarded pool of connections."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from io import BytesIO
from typing import Any, TypeVar

import aiohttp
import requests
from google.api_core.exceptions import GoogleAPICallError, RetryError
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError, TransportError
from google.auth.transport.requests import Request
from google.cloud import bigquery
from yarl import URL

from flowmill.connectors.sql.bigquery.credentials import Login
from flowmill.core.problem import Conflict, Denied, FlowmillError, NotFound, Unavailable
from flowmill.files.remote.host import Network

T = TypeVar("T")

RETRY = bigquery.DEFAULT_RETRY.with_delay(initial=0.25, maximum=4).with_timeout(20)
SILENCE = aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=240)
PASSING = {"backendError", "internalError", "rateLimitExceeded", "jobBackendError", "jobInternalError"}
BY_STATUS: dict[int | None, str] = {401: "accessDenied", 403: "accessDenied", 404: "notFound"}
REFUSALS: dict[str, tuple[type[FlowmillError], str, str]] = {
    "notFound": (NotFound, "bigquery-not-found", "check the name, and `location`"),
    "duplicate": (Conflict, "bigquery-exists", "set `mode` to append or replace"),
    "accessDenied": (Denied, "bigquery-denied", "grant the account a BigQuery role on the project and the dataset"),
    "bytesBilledLimitExceeded": (FlowmillError, "bigquery-over-cap", "narrow the query, or raise `max-bytes`"),
}


class Connection:
    def __init__(self, project: str, login: Login, network: Network) -> None:
        self._login, self._adapter = login, _Adapter(network)
        self._thread = ThreadPoolExecutor(1, "flowmill-bigquery")
        session, self._ask_for_token = self._session(), Request(self._session())
        session.auth = self._sign if login.credentials else None
        options = {"api_endpoint": login.endpoint}
        self.client = bigquery.Client(project, AnonymousCredentials(), session, client_options=options)

    async def call(self, method: Callable[..., T], *args: Any, **keys: Any) -> T:
        """A method of `client` that takes `retry`."""
        return await self.run(partial(method, *args, **keys, retry=RETRY))

    async def run(self, work: Callable[[], T]) -> T:
        """Calls take turns, so one that follows a cancelled call finds its effect."""
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except GoogleAPICallError as error:
            first: dict[str, str] = next(iter(error.errors), {})
            reason = first.get("reason") or BY_STATUS.get(error.code)
            raise refusal(reason, first.get("message") or error.message) from None
        except (RetryError, TransportError, requests.RequestException) as error:
            cause = f"BigQuery at {self._login.endpoint} cannot be reached: {getattr(error, 'cause', error)}"
            raise Unavailable("bigquery-unavailable", cause[:500], "try again; a job that began is found") from None
        except GoogleAuthError:
            fix = "check that the key or the login has not been revoked, and this machine's clock"
            raise FlowmillError("bad-credentials", "Google gave no access token for the credentials", fix) from None

    def close(self) -> None:
        self._adapter.close()
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _session(self) -> requests.Session:
        session = requests.Session()
        session.trust_env = False  # it would send passwords from ~/.netrc
        for scheme in ("http://", "https://"):
            session.mount(scheme, self._adapter)
        return session

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        credentials = self._login.credentials
        if not credentials.valid:
            # The machine's token is at an address that our pool refuses.
            credentials.refresh(Request() if self._login.is_machines else self._ask_for_token)
        credentials.apply(request.headers)
        return request


def refusal(reason: str | None, message: str) -> FlowmillError:
    """For one of BigQuery's error reasons."""
    if reason in PASSING:
        return Unavailable("bigquery-unavailable", f"BigQuery: {message[:1000]}", "give the task a `retry`")
    kind, code, fix = REFUSALS.get(reason or "", (FlowmillError, "bigquery-failed", ""))
    return kind(code, f"BigQuery: {message[:1000]}", fix)


class _Adapter(requests.adapters.BaseAdapter):
    """Hands each request to the event loop, where the address guard and the proxy settings apply."""

    def __init__(self, network: Network) -> None:
        self._network, self._loop = network, asyncio.get_running_loop()
        self._sending: Future[requests.Response] | None = None
        self._closed = False

    def send(self, request: requests.PreparedRequest, *_: Any, **__: Any) -> requests.Response:
        if self._closed:
            raise asyncio.CancelledError
        self._sending = asyncio.run_coroutine_threadsafe(self._exchange(request), self._loop)
        return self._sending.result()

    def close(self) -> None:
        self._closed = True
        if self._sending:
            self._sending.cancel()

    async def _exchange(self, request: Any) -> requests.Response:
        response, url = requests.Response(), URL(request.url, encoded=True)
        headers = {name: text if isinstance(text, str) else text.decode() for name, text in request.headers.items()}
        body = BytesIO(request.body) if isinstance(request.body, bytes) else request.body
        try:
            async with self._network.session().request(
                request.method, url, headers=headers, data=body, allow_redirects=False, timeout=SILENCE
            ) as reply:
                response.raw = BytesIO(await reply.read())
        except (aiohttp.ClientError, TimeoutError) as error:
            raise requests.ConnectionError(str(error) or type(error).__name__) from None
        response.status_code, response.url, response.request = reply.status, request.url, request
        response.headers.update(reply.headers)
        return response
