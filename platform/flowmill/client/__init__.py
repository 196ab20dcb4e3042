"""A server's API, typed. The subjects, methods and views are those of `app.operations`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from flowmill.client.batches import Batches
from flowmill.client.calls import Calls, Flavour, Subject, answer, endpoint, get, path
from flowmill.client.connections import Awaiting, Blocking
from flowmill.client.definitions import Definitions
from flowmill.client.documents import Documents
from flowmill.client.evals import Evals
from flowmill.client.files import Files
from flowmill.client.kv import Kv
from flowmill.client.runs import Runs, starting
from flowmill.client.schedules import Schedules
from flowmill.client.secrets import Secrets
from flowmill.client.steps import Steps
from flowmill.client.teams import Teams
from flowmill.client.templates import Templates
from flowmill.client.tools import Tools
from flowmill.client.users import Users

if TYPE_CHECKING:
    from flowmill.app.views import Json, RunDetail

__all__ = ["AsyncClient", "Client"]


class Server(Subject[Flavour]):
    _flavour: type[Flavour]

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 60,
        retries: int = 5,
        patience: float = 60,
    ) -> None:
        """By default `url` is FLOWMILL_URL, else http://127.0.0.1:8080, and `token` is FLOWMILL_API_KEY.

        `timeout` is the seconds of silence that fail a call, but for one that waits on a run or on other long work.
        `retries` is how often a busy server is asked again. `patience` is the seconds that it may take to restart.
        """
        self._connection = connection = self._flavour(url, token, timeout, retries, patience)
        self.url: str = connection.url
        self.batches: Batches[Flavour] = Batches(connection)
        self.definitions: Definitions[Flavour] = Definitions(connection)
        self.documents: Documents[Flavour] = Documents(connection)
        self.evals: Evals[Flavour] = Evals(connection)
        self.files: Files[Flavour] = Files(connection)
        self.kv: Kv[Flavour] = Kv(connection)
        self.runs: Runs[Flavour] = Runs(connection)
        self.schedules: Schedules[Flavour] = Schedules(connection)
        self.secrets: Secrets[Flavour] = Secrets(connection)
        self.steps: Steps[Flavour] = Steps(connection)
        self.teams: Teams[Flavour] = Teams(connection)
        self.templates: Templates[Flavour] = Templates(connection)
        self.tools: Tools[Flavour] = Tools(connection)
        self.users: Users[Flavour] = Users(connection)

    @endpoint
    def run(self, name: str, inputs: Json | None = None) -> Calls[RunDetail]:
        """Run a workflow, agent or skill to its end. A failed run is returned, with its `error`, and not raised."""
        return answer(starting(name, inputs, None, True, None))

    @endpoint
    def health(self) -> Calls[None]:
        """Raises `Unavailable` unless the server answers."""
        yield get(path("health"), repeatable=False)

    @endpoint
    def ready(self) -> Calls[None]:
        """Raises `Unavailable` unless the server can take runs."""
        yield get(path("ready"), repeatable=False, patient=False)

    @endpoint
    def metrics(self) -> Calls[str]:
        """In Prometheus's text format."""
        text: bytes = yield get(path("metrics"), raw=True)
        return text.decode()


class Client(Server[Blocking]):
    """Blocks. Threads may share one."""

    _flavour = Blocking

    def close(self) -> None:
        self._connection.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(Server[Awaiting]):
    """Each method is awaited. It belongs to one event loop."""

    _flavour = Awaiting

    async def close(self) -> None:
        await self._connection.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
