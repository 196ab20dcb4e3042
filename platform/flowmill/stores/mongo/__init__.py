"""The store on MongoDB, which any number of machines can share."""

from flowmill.core.extras import extra
from flowmill.core.settings import Settings
from flowmill.stores.store import Store


async def open_mongo(settings: Settings) -> Store:
    with extra("cluster"):
        from flowmill.stores.mongo.store import MongoStore
    return await MongoStore.open(settings)
