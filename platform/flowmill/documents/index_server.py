"""Each space's vectors in a collection on a Qdrant server, which every process of a store reads and feeds.

Nobody locks it. A point carries the sequence number of its change, and is never replaced by an earlier one; a document
that has gone stays as a point with no vector. One more point, the marker, says how far the collection is complete.
"""

import asyncio
from array import array
from collections.abc import Sequence
from contextlib import suppress

from qdrant_client import models

from flowmill.core.ids import digest, new_id
from flowmill.core.problem import Unavailable
from flowmill.core.settings import Settings
from flowmill.documents.index import BREADTH, Hit
from flowmill.documents.qdrant import NoCollection, Server
from flowmill.stores.documents import Change, EmbeddingStore, Space
from flowmill.stores.store import Store

VECTOR, MARKER = "text", 0
# These keep a request well under the 32 MB that a server accepts by default.
MOST_POINTS, MOST_FLOATS, MOST_IDS = 1000, 500_000, 200_000
WIDE = 10_000  # Qdrant sets memory aside for the whole limit, so a larger one is cut to what there is
IN_ORDER = models.WriteOrdering.STRONG  # replicas must judge a condition alike


class ServerIndex:
    def __init__(self, server: Server, name: str, space: Space, store: EmbeddingStore) -> None:
        self._server, self._name, self._space, self._store = server, name, space, store
        self._updating = asyncio.Lock()
        self.position = 0

    async def catch_up(self) -> None:
        try:
            await self._catch_up()
        except NoCollection:  # it was deleted meanwhile, and is made again
            await self._catch_up()

    async def nearest(self, vector: bytes, limit: int, among: Sequence[int] | None = None) -> list[Hit]:
        if among is None:
            return await self._search(vector, limit, None)
        parts = [list(among[start : start + MOST_IDS]) for start in range(0, len(among), MOST_IDS)]
        filters = [models.Filter(must=[models.HasIdCondition(has_id=[*part])]) for part in parts]
        hits = [hit for only in filters for hit in await self._search(vector, limit, only)]
        return sorted(hits, key=lambda hit: -hit[1])[:limit]

    async def optimize(self) -> None:
        """The server builds its graphs by itself."""

    async def _search(self, vector: bytes, limit: int, only: models.Filter | None) -> list[Hit]:
        with self._server.reaching() as client:
            if limit > WIDE:
                limit = min(limit, (await client.count(self._name)).count + 1)
            found = await client.query_points(
                self._name,
                array("f", vector).tolist(),
                using=VECTOR,
                query_filter=only,
                search_params=models.SearchParams(hnsw_ef=max(limit, BREADTH), exact=only is not None),
                limit=limit,
                with_payload=False,
            )
        return [(int(point.id), point.score) for point in found.points]

    async def _catch_up(self) -> None:
        # The marker first, since others move it: it can then be past the head only if the store has gone back.
        marker, head = await self._marker(), await self._store.head(self._space)
        if not marker or marker[1] != head:
            async with self._updating:
                marker = await self._feed(head)
        self.position = marker[1]

    async def _feed(self, head: int) -> tuple[str, int]:
        size = max(1, min(MOST_POINTS, MOST_FLOATS // self._space.size))
        while True:
            birth, position = await self._marker() or await self._create()
            if position > head and position > (head := await self._store.head(self._space)):
                with self._server.reaching() as client:  # the store was put back from a backup
                    await client.delete_collection(self._name)
            elif position < head and (changes := await self._store.changes(self._space, position, size)):
                await self._apply(changes, birth)
            else:
                return birth, position

    async def _apply(self, changes: list[Change], birth: str) -> None:
        """Each change was its document's latest when the last was made, so only a point past that can be newer."""
        last = changes[-1].sequence
        points = {
            number: models.PointStruct(
                id=number,
                vector={VECTOR: array("f", vector).tolist()} if vector else {},
                payload={"sequence": sequence},
            )
            for sequence, number, vector in changes
        }
        older = models.FieldCondition(key="sequence", range=models.Range(lt=last))
        # A collection that has been deleted and made again meanwhile lacks what came before these changes.
        same = models.FieldCondition(key="birth", match=models.MatchValue(value=birth))
        marker = models.Filter(must=[models.HasIdCondition(has_id=[MARKER]), same, older])
        with self._server.reaching() as client:
            only = models.Filter(must=[older])
            written = await client.upsert(self._name, list(points.values()), update_filter=only, ordering=IN_ORDER)
            if written.status != models.UpdateStatus.COMPLETED:  # a busy server may stop waiting, and still say 200
                raise self._server.unusable("it has not yet applied a write")
            await client.set_payload(self._name, {"sequence": last}, marker, ordering=IN_ORDER)

    async def _marker(self) -> tuple[str, int] | None:
        """What tells this collection from earlier ones of its name, and its position."""
        with suppress(NoCollection), self._server.reaching() as client:
            for point in await client.retrieve(self._name, [MARKER]):
                payload = point.payload or {}
                return payload["birth"], payload["sequence"]
        return None

    async def _create(self) -> tuple[str, int]:
        """Any number of processes may do this at once."""
        vectors = {VECTOR: models.VectorParams(size=self._space.size, distance=models.Distance.COSINE)}
        try:
            with self._server.reaching() as client:
                await client.create_collection(self._name, vectors)
        except Unavailable:
            with self._server.reaching() as client:
                if not await client.collection_exists(self._name):
                    raise
        with self._server.reaching() as client:
            # A server in strict mode refuses conditions on fields that have no index.
            await client.create_payload_index(self._name, "sequence", models.PayloadSchemaType.INTEGER)
            await client.create_payload_index(self._name, "birth", models.PayloadSchemaType.KEYWORD)
            marker = models.PointStruct(id=MARKER, vector={}, payload={"birth": new_id(), "sequence": 0})
            never = models.Filter(must_not=[models.HasIdCondition(has_id=[MARKER])])
            await client.upsert(self._name, [marker], update_filter=never, ordering=IN_ORDER)
        if not (made := await self._marker()):
            raise self._server.no_collection()
        return made


class ServerIndexes:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._server = Server(settings)
        self._store, self._embeddings = store, store.documents.embeddings
        # Without credentials or options, which may differ between the processes of one store.
        self._address = settings.store.partition("?")[0].rpartition("@")[2].rpartition("//")[2]
        self._address = self._address or str(settings.home.resolve())
        self._indexes: dict[str, ServerIndex] = {}
        self._opening = asyncio.Lock()

    async def of(self, space: Space) -> ServerIndex:
        if not (index := self._indexes.get(space.id)):
            async with self._opening:
                index = self._indexes.get(space.id) or await self._open(space)
        await index.catch_up()
        return index

    async def check(self) -> None:
        await self._server.collections()

    async def close(self) -> None:
        await self._server.close()

    async def _open(self, space: Space) -> ServerIndex:
        # Listed before the spaces are, or one that is new in between would be taken for one that has gone.
        names, prefix = await self._server.collections(), await self._prefix()
        live = {each.id for each in await self._embeddings.spaces(None)} | {space.id}
        for name in names:
            if name.startswith(prefix) and name.removeprefix(prefix) not in live:
                with suppress(NoCollection), self._server.reaching() as client:
                    await client.delete_collection(name)
        self._indexes = {id_: index for id_, index in self._indexes.items() if id_ in live}
        index = self._indexes[space.id] = ServerIndex(self._server, prefix + space.id, space, self._embeddings)
        return index

    async def _prefix(self) -> str:
        """Two stores may have one address, on different networks; and a store's copy has all that it has but that."""
        shelf = self._store.shelf("vector index")
        own = await shelf.get("store")
        own = own or await self._store.commit(shelf.updating("store", lambda old: old or new_id().encode()))
        return f"flowmill_{digest(f'{own!r} {self._address}'.encode(errors='surrogatepass'))}_"
