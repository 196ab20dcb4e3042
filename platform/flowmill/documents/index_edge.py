"""One space's vectors in a Qdrant Edge shard. It is a cache, which catches up from the store's changes.

Edge keeps the interpreter lock while it works, so threads would gain nothing. Short calls are made on the event
loop, and the one long job, building the graph, is done on a copy by a child process.
"""

import asyncio
import fcntl
import logging
import shutil
import sys
from array import array
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import IO

import qdrant_edge as edge

from flowmill.core.ids import new_id
from flowmill.core.problem import Unavailable
from flowmill.documents.index import BREADTH, Hit
from flowmill.stores.documents import Change, EmbeddingStore, Space

BATCH = 1000
SCANNED = 10_000  # so many vectors are compared one by one in a millisecond or two, and need no graph
PATIENCE = 50  # searches before a graph is built, which a command that searches once would never profit from
BUILD = "import sys, qdrant_edge; s = qdrant_edge.EdgeShard.load(sys.argv[1]); s.optimize(); s.flush(); s.close()"


class Shard:
    """Holds every change up to the sequence number `position`."""

    def __init__(self, path: Path, opened: edge.EdgeShard, position: int) -> None:
        self.path, self.position, self._edge = path, position, opened
        info = opened.info()
        self._held = info.points_count  # or fewer
        self.loose = abs(info.points_count - info.indexed_vectors_count)
        """About how many vectors the graph lacks, or holds in vain."""

    def apply(self, changes: list[Change]) -> None:
        points = [edge.Point(number, array("f", vector).tolist()) for _, number, vector in changes if vector]
        self._edge.update(edge.UpdateOperation.delete_points([each.number for each in changes if not each.vector]))
        self._edge.update(edge.UpdateOperation.upsert_points(points))
        self.position = changes[-1].sequence
        self._held += len(changes)
        self.loose += len(changes)

    def search(self, vector: bytes, limit: int, among: Sequence[int] | None) -> list[Hit]:
        limit = min(limit, self._held + 1)  # Edge sets memory aside for the whole limit
        request = edge.SearchRequest(
            edge.Query.Nearest(array("f", vector).tolist()),
            limit,
            filter=None if among is None else edge.Filter(must=[edge.HasIdCondition(set(among))]),
            params=edge.SearchParams(hnsw_ef=max(limit, BREADTH), exact=among is not None),
        )
        return [(int(point.id), point.score) for point in self._edge.search(request)]

    def flush(self) -> None:
        self._edge.flush()

    def close(self) -> None:
        self._edge.close()


class EdgeIndex:
    """Takes a folder that no other process is using. Its file `saved` names the shard and its position, and exists
    only while that shard is complete on disk, so one that a crash left half written is never trusted."""

    def __init__(self, folder: Path, space: Space, store: EmbeddingStore) -> None:
        self._space, self._store = space, store
        self._folder, self._claim = _claim(folder)
        self._saved = self._folder / "saved"
        self._shard = self._load()
        self._searches = 0
        self._building: asyncio.Task[None] | None = None
        self._updating = asyncio.Lock()

    @property
    def exists(self) -> bool:
        return self._shard.path.exists()

    @property
    def position(self) -> int:
        return self._shard.position

    async def catch_up(self, head: int) -> None:
        if self.position < head:
            async with self._updating:
                await self._feed(self._shard, head)

    async def nearest(self, vector: bytes, limit: int, among: Sequence[int] | None = None) -> list[Hit]:
        self._require_open()
        self._searches += 1
        if self._searches >= PATIENCE:
            self._build_graph()
        return self._shard.search(vector, limit, among)

    async def optimize(self) -> None:
        if building := self._build_graph():
            await asyncio.wait([building])

    def _build_graph(self) -> "asyncio.Task[None] | None":
        """Starts the work if there is enough to do. Searches go on meanwhile, and `close` abandons it."""
        if self._shard.loose > SCANNED and self._building is None:
            self._building = asyncio.create_task(self._build())
        return self._building

    async def close(self) -> None:
        if self._building:
            self._building.cancel()
            await asyncio.wait([self._building])
        async with self._updating:
            with self._claim:
                self._save()
                self._shard.close()

    async def _feed(self, shard: Shard, head: int) -> None:
        while shard.position < head and (changes := await self._store.changes(self._space, shard.position, BATCH)):
            self._require_open()
            self._saved.unlink(missing_ok=True)
            shard.apply(changes)

    async def _build(self) -> None:
        path = self._folder / new_id()
        try:
            async with self._updating:
                self._save()
                position = self.position
                await asyncio.to_thread(shutil.copytree, self._shard.path, path)
            await self._optimize(path)
            async with self._updating:
                built = Shard(path, edge.EdgeShard.load(str(path)), position)
                await self._feed(built, self.position)
                old, self._shard, path = self._shard, built, self._shard.path
                old.close()
                self._saved.unlink(missing_ok=True)
                self._save()
            self._building = None
        except Exception as error:  # searches stay right without a graph, and this process does not try again
            logging.getLogger(__name__).warning("the graph of %r could not be built: %s", self._space.name, error)
        finally:
            shutil.rmtree(path, ignore_errors=True)

    async def _optimize(self, path: Path) -> None:
        # The child shares our lock, so that nobody else takes the folder while it outlives a crash of ours.
        command, lock = [sys.executable, "-P", "-c", BUILD, str(path)], [self._claim.fileno()]
        child = await asyncio.create_subprocess_exec(
            *command, stdin=DEVNULL, stdout=DEVNULL, stderr=PIPE, pass_fds=lock
        )
        try:
            _, complaint = await child.communicate()
        finally:
            if child.returncode is None:
                child.kill()
                await child.wait()
        if child.returncode:
            raise ChildProcessError(f"exit code {child.returncode}: {complaint.decode(errors='replace')[-500:]}")

    def _save(self) -> None:
        if self.exists and not self._saved.exists():
            self._shard.flush()
            self._saved.write_text(f"{self._shard.path.name} {self.position}")

    def _load(self) -> Shard:
        try:
            name, position = self._saved.read_text().split()
            shard = Shard(self._folder / name, edge.EdgeShard.load(str(self._folder / name)), int(position))
        except Exception:  # whatever is wrong with a cache, the cure is to build it again
            self._saved.unlink(missing_ok=True)
            path, vectors = self._folder / new_id(), edge.EdgeVectorParams(self._space.size, edge.Distance.Cosine)
            path.mkdir()
            shard = Shard(path, edge.EdgeShard.create(str(path), edge.EdgeConfig(vectors, wal_enabled=False)), 0)
        for leftover in self._folder.iterdir():
            if leftover.is_dir() and leftover != shard.path:
                shutil.rmtree(leftover, ignore_errors=True)
        return shard

    def _require_open(self) -> None:
        if self._claim.closed:
            raise Unavailable("index-closed", f"the index of {self._space.name!r} was replaced", "search again")


class EdgeIndexes:
    def __init__(self, folder: Path, store: EmbeddingStore) -> None:
        self._folder, self._store = folder, store
        self._indexes: dict[str, EdgeIndex] = {}
        self._opening = asyncio.Lock()

    async def of(self, space: Space) -> EdgeIndex:
        index = self._indexes.get(space.id)
        if index is None or not index.exists:
            async with self._opening:
                index = await self._open(space)
        await index.catch_up(await self._store.head(space))
        return index

    async def close(self) -> None:
        while self._indexes:
            await self._indexes.popitem()[1].close()

    async def _open(self, space: Space) -> EdgeIndex:
        live = {each.id for each in await self._store.spaces(None)} | {space.id}
        for id_, index in list(self._indexes.items()):
            if id_ not in live or not index.exists:
                await self._indexes.pop(id_).close()
        try:
            for folder in self._folder.glob("*"):
                if folder.name not in live:
                    await asyncio.to_thread(_discard, folder)
            if space.id not in self._indexes:
                self._indexes[space.id] = await self._load(space)
        except OSError as error:
            cause = f"the vector index in {self._folder} cannot be opened: {error}"
            raise Unavailable("index-unavailable", cause, "check the folder's permissions and free space") from None
        return self._indexes[space.id]

    async def _load(self, space: Space) -> EdgeIndex:
        folder = self._folder / space.id
        index = EdgeIndex(folder, space, self._store)
        if index.position > await self._store.head(space):  # the store was put back from a backup
            await index.close()
            await asyncio.to_thread(_discard, folder)
            return await self._load(space)
        return index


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


def _discard(folder: Path) -> None:
    """Remove a space's folder, but for the shards that a process still has open."""
    with suppress(OSError):
        for slot in folder.iterdir():
            if claim := _lock(slot):
                with claim:
                    shutil.rmtree(slot)
        folder.rmdir()
