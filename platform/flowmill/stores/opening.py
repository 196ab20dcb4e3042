"""Opens the store that the settings name."""

from flowmill.core.settings import Settings
from flowmill.stores.store import Store


async def open_store(settings: Settings) -> Store:
    if settings.store:
        from flowmill.stores.mongo import open_mongo

        return await open_mongo(settings)
    from flowmill.stores.sqlite.store import SqliteStore

    return SqliteStore(settings.home, settings.store_patience)
