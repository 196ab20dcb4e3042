"""Puts a stand-in in the place of each service that reaches outside."""

from functools import cached_property
from typing import Any

from flowmill.app.services import Services
from flowmill.testing.files import Remote, StandInFiles
from flowmill.testing.outside import Outside
from flowmill.triggers.notices import Notices


class LastNotices(Notices):
    """They are sent once a run is over. To look for them every simulated second would take real minutes."""

    def start(self) -> None: ...


class StandIns(Services):
    """Like the real ones, each is built on first use."""

    def __init__(self, outside: Outside, remote: Remote, *parts: Any) -> None:
        super().__init__(*parts)
        self._outside, self._remote, self._real = outside, remote, Services(*parts)

    @cached_property
    def files(self) -> Any:
        return StandInFiles(self._outside, self, self._real, self._remote)

    @cached_property
    def models(self) -> Any:
        from flowmill.testing.models import StandInModels

        return StandInModels(self._outside, self, self._real)

    @cached_property
    def connectors(self) -> Any:
        from flowmill.testing.connectors import StandInConnectors

        return StandInConnectors(self._outside, self, self._real, self._remote)

    @cached_property
    def sql(self) -> Any:
        from flowmill.testing.databases import StandInSql

        return StandInSql(self._outside, self, self._real)

    @cached_property
    def brokers(self) -> Any:
        from flowmill.testing.messages import StandInBrokers

        return StandInBrokers(self._outside)

    @cached_property
    def messages(self) -> Any:
        from flowmill.testing.messages import StandInMessages

        return StandInMessages(self._outside)

    async def close(self) -> None:
        with self._outside.clock.held():
            await super().close()
        with self._outside.clock.flowing():
            await self._real.close()
