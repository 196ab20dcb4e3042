"""What tasks use, each built on first use: most commands need few of them, and some are slow to import."""

from functools import cached_property
from typing import TYPE_CHECKING

from flowmill.access.secrets import Secrets
from flowmill.core.settings import Settings
from flowmill.stores.store import Store

if TYPE_CHECKING:
    from flowmill.access.network import Network
    from flowmill.connectors import Connectors
    from flowmill.documents import Documents
    from flowmill.models import Models


class Services:
    def __init__(self, settings: Settings, store: Store, secrets: Secrets) -> None:
        self._settings = settings
        self._store = store
        self._secrets = secrets

    @cached_property
    def network(self) -> "Network":
        from flowmill.access.network import Network

        return Network(self._settings)

    @cached_property
    def models(self) -> "Models":
        from flowmill.models import Models

        return Models(self._settings, self.network, self._store.shelf("replies"), self._secrets.redactor.guard)

    @cached_property
    def documents(self) -> "Documents":
        from flowmill.documents import Documents

        return Documents(self._store, self._settings.home, lambda: self.models)

    @cached_property
    def connectors(self) -> "Connectors":
        from flowmill.connectors import Connectors

        return Connectors(self._settings, self.network)

    async def close(self) -> None:
        for name in ("connectors", "documents", "models", "network"):
            if service := vars(self).get(name):
                await service.close()
