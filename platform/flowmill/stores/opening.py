"""Opens the store that the settings name."""

from flowmill.core.settings import Settings
from flowmill.stores.store import Store
from flowmill.stores.transfer import require_whole


async def open_store(settings: Settings, *, restoring: bool = False) -> Store:
    """One that a restore has not finished is refused, unless `restoring`."""
    store = await _open(settings)
    try:
        if not restoring:
            await require_whole(store)
    except BaseException:
        await store.close()
        raise
    return store


async def _open(settings: Settings) -> Store:
    if settings.store:
        from flowmill.stores.mongo import open_mongo

        return await open_mongo(settings)
    from flowmill.stores.sqlite.store import SqliteStore

    return SqliteStore(settings.home, settings.store_patience)
