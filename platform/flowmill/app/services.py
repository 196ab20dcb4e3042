"""What tasks use, each built on first use: most commands need few of them, and some are slow to import."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from flowmill.access.secrets import Secrets
from flowmill.access.teams import Teams
from flowmill.app.catalog import Catalog
from flowmill.core.definition import Kind
from flowmill.core.settings import Settings
from flowmill.formats.workflow import spec_of
from flowmill.stores.store import Store

if TYPE_CHECKING:
    from flowmill.access.network import Network
    from flowmill.connectors import Connectors
    from flowmill.connectors.brokers import Brokers
    from flowmill.connectors.messages import Messages
    from flowmill.connectors.sql import Sql
    from flowmill.documents import Documents
    from flowmill.files import Files
    from flowmill.files.mirror import Mirror
    from flowmill.formats.flow.kv import KeyValues
    from flowmill.formats.flow.namespaces import Namespaces
    from flowmill.models import Models
    from flowmill.triggers.ledger import Ledger


class Services:
    def __init__(self, settings: Settings, store: Store, secrets: Secrets, teams: Teams) -> None:
        self.settings = settings
        self.store = store
        self.secrets = secrets
        self.teams = teams
        self.catalog: Catalog

    async def look_up(self, kind: Kind, name: str, version: int) -> Any:
        return spec_of(await self.catalog.require((kind,), name, version))

    @cached_property
    def files(self) -> "Files":
        from flowmill.files import Files

        return Files(self.settings, self.network, self.secrets.redactor.guard, self.store)

    @cached_property
    def mirror(self) -> "Mirror | None":
        if not self.settings.files:
            return None
        from flowmill.files.mirror import Mirror

        return Mirror(self.settings, lambda: self.files)

    @cached_property
    def kv(self) -> "KeyValues":
        from flowmill.formats.flow.kv import KeyValues

        return KeyValues(self.store, self.secrets.redactor)

    @cached_property
    def namespaces(self) -> "Namespaces":
        from flowmill.formats.flow.namespaces import Namespaces

        return Namespaces(self.settings, self.secrets)

    @cached_property
    def ledger(self) -> "Ledger":
        from flowmill.triggers.ledger import Ledger

        return Ledger(self.store)

    @cached_property
    def network(self) -> "Network":
        from flowmill.access.network import Network

        return Network(self.settings)

    @cached_property
    def models(self) -> "Models":
        from flowmill.models import Models
        from flowmill.models.daily import DailyBudget

        daily = DailyBudget(self.settings.daily_budget, self.store) if self.settings.daily_budget else None
        return Models(self.settings, self.network, self.store.shelf("replies"), self.secrets.redactor.guard, daily)

    @cached_property
    def documents(self) -> "Documents":
        from flowmill.documents import Documents

        return Documents(self.store, self.settings, lambda: self.models)

    @cached_property
    def connectors(self) -> "Connectors":
        from flowmill.connectors import Connectors

        return Connectors(self.settings, self.network)

    @cached_property
    def sql(self) -> "Sql":
        from flowmill.connectors.sql import Sql

        return Sql(self.settings, self.network)

    @cached_property
    def brokers(self) -> "Brokers":
        from flowmill.connectors.brokers import Brokers

        return Brokers(self.settings, self.network, self.secrets.redactor.guard, self.store)

    @cached_property
    def messages(self) -> "Messages":
        from flowmill.connectors.messages import Messages

        guard = self.secrets.redactor.guard
        return Messages(self.settings, self.network, guard, lambda: self.connectors, lambda: self.brokers)

    async def close(self) -> None:
        for name in ("brokers", "sql", "connectors", "documents", "files", "models", "network"):
            if service := vars(self).get(name):
                await service.close()
