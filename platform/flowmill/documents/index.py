"""One space's vectors in a Qdrant Edge shard. It is a cache, which catches up from the store's changes."""

import asyncio
import fcntl
import shutil
import threading
from array import array
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import qdrant_edge as edge

from flowmill.core.problem import Unavailable
from flowmill.stores.documents import Change, EmbeddingStore, Space

Hit = tuple[int, float]
"""A document's number and its cosine similarity."""

BATCH = 2000
SCANNED = 10_000  # so many vectors are compared one by one in a millisecond or two, and need no graph
PATIENCE = 50  # searches before a graph is built, which a command that searches once would never profit from
QUICK = 2000  # so many comparisons hold up the event loop for about a millisecond
BREADTH = 128  # the fewest candidates that a walk of the graph keeps


class VectorIndex:
    """Takes a folder that no other process is using. Its file `position` exists only while the shard on disk is
    complete up to that sequence number, so a shard that a crash left half written is never trusted."""

    def __init__(self, folder: Path, space: Space, store: EmbeddingStore) -> None:
        self.position = 0
        self._space, self._store = space, store
        self._folder, self._claim = _claim(folder)
        self._shard = self._load()
        self._saved = True
        self._count()
        self._searches = 0
        self._building: Future[None] | None = None
        self._updating = asyncio.Lock()
        self._writing = threading.Lock()
        self._counting = threading.Lock()
        self._users = 1  # the owner, and each thread that is in the shard

    @property
    def exists(self) -> bool:
        return self._folder.exists()

    @property
    def _is_building(self) -> bool:
        return self._building is not None and not self._building.done()

    async def catch_up(self, head: int) -> None:
        async with self._updating:
            while self.position < head and (changes := await self._store.changes(self._space, self.position, BATCH)):
                await asyncio.to_thread(self._apply, changes)

    async def nearest(self, vector: bytes, limit: int, least: float, among: Sequence[int] | None = None) -> list[Hit]:
        """Best first. Exact if `among` is given or no graph has been built."""
        limit = min(limit, self._held + 1)  # Edge sets memory aside for the whole limit
        self._searches += 1
        if self._searches % PATIENCE == 0:
            self.build_graph()
        compared = self._loose + 8 * limit if among is None else len(among)
        if compared <= QUICK and not self._updating.locked() and not self._is_building:
            return self._search(vector, limit, least, among)
        return await asyncio.to_thread(self._search, vector, limit, least, among)

    def build_graph(self) -> Future[None] | None:
        """Works in the background if there is enough to do. Searches go on meanwhile, and exit does not wait."""
        if self._loose > SCANNED and not self._is_building:
            self._building = Future()
            self._building.set_running_or_notify_cancel()
            threading.Thread(target=self._optimize, args=[self._building], name="flowmill-graph", daemon=True).start()
        return self._building

    def close(self) -> None:
        """The folder is given up when the last thread leaves the shard."""
        self._leave()

    def _search(self, vector: bytes, limit: int, least: float, among: Sequence[int] | None) -> list[Hit]:
        request = edge.SearchRequest(
            edge.Query.Nearest(_floats(vector)),
            limit,
            filter=None if among is None else edge.Filter(must=[edge.HasIdCondition(set(among))]),
            params=edge.SearchParams(hnsw_ef=max(limit, BREADTH), exact=among is not None),
        )
        with self._using() as shard:
            hits = [(point.id, point.score) for point in shard.search(request)]
        # Rounding must not drop a perfect match from a search for 1.0.
        return [(number, min(score, 1.0)) for number, score in hits if score >= least - 1e-6]  # type: ignore[misc]

    def _apply(self, changes: list[Change]) -> None:
        points = [edge.Point(number, _floats(vector)) for _, number, vector in changes if vector]
        with self._using() as shard, self._writing:
            self._saved = False
            (self._folder / "position").unlink(missing_ok=True)
            shard.update(edge.UpdateOperation.delete_points([each.number for each in changes if not each.vector]))
            shard.update(edge.UpdateOperation.upsert_points(points))
            self.position = changes[-1].sequence
            self._held += len(changes)
            self._loose += len(changes)

    def _count(self) -> None:
        """`_held` is the most vectors there can be; `_loose`, about how many the graph lacks or holds in vain."""
        info = self._shard.info()
        self._held = info.points_count
        self._loose = abs(info.points_count - info.indexed_vectors_count)

    def _optimize(self, done: Future[None]) -> None:
        try:
            with self._using() as shard:
                self._save()
                shard.optimize()
                with self._writing:
                    self._count()
        except Exception as error:
            done.set_exception(error)
        else:
            done.set_result(None)

    def _save(self) -> None:
        with self._writing:
            if not self._saved and self.exists:
                self._shard.flush()
                (self._folder / "position").write_text(f"{self.position}\n")
                self._saved = True

    def _load(self) -> edge.EdgeShard:
        path = self._folder / "shard"
        with suppress(Exception):  # whatever is wrong with a cache, the cure is to build it again
            position = int((self._folder / "position").read_text())
            shard = edge.EdgeShard.load(str(path))
            self.position = position
            return shard
        (self._folder / "position").unlink(missing_ok=True)
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir()
        vectors = edge.EdgeVectorParams(self._space.size, edge.Distance.Cosine)
        return edge.EdgeShard.create(str(path), edge.EdgeConfig(vectors, wal_enabled=False))

    @contextmanager
    def _using(self) -> Iterator[edge.EdgeShard]:
        with self._counting:
            if not self._users:
                raise Unavailable("index-closed", f"the index of {self._space.name!r} was replaced", "search again")
            self._users += 1
        try:
            yield self._shard
        finally:
            self._leave()

    def _leave(self) -> None:
        with self._counting:
            self._users -= 1
            if self._users:
                return
        with self._claim:
            self._save()
            self._shard.close()


def _floats(vector: bytes) -> list[float]:
    return array("f", vector).tolist()


def _claim(folder: Path) -> tuple[Path, IO[str]]:
    slot = 0
    while not (claim := _lock(folder / str(slot))):
        slot += 1
    return folder / str(slot), claim


def _lock(slot: Path) -> IO[str] | None:
    slot.mkdir(parents=True, exist_ok=True)
    file = (slot / "lock").open("w")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def discard(folder: Path) -> None:
    """Remove a space's folder, but for the shards that a process still has open."""
    with suppress(OSError):
        for slot in folder.iterdir():
            if claim := _lock(slot):
                with claim:
                    shutil.rmtree(slot)
        folder.rmdir()
