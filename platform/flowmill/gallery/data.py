"""Which documents an install may write, and an uninstall delete. They have no revisions, so a change is kept."""

import asyncio
from collections.abc import Iterable, Sequence

from flowmill.core.codec import Values
from flowmill.core.problem import Problem
from flowmill.gallery.changes import Removal
from flowmill.gallery.listings import Dataset
from flowmill.gallery.records import Record, Shipped, value_digest
from flowmill.stores.documents import Document, DocumentStore

MOST_IN_FILTER = 20


class DataChanges:
    def __init__(self, store: DocumentStore, before: Record, others: Sequence[Record], removal: Removal) -> None:
        self._store = store
        self._before = before
        self._others = others
        self._removal = removal
        self.writes: list[Dataset] = []
        self.shipped: dict[bytes, Shipped] = {}
        """For the new record. Those that the template has dropped stay in it, for an uninstall to find."""
        self.replaced: list[tuple[str, str]] = []
        """The name of each differing document of another template, with that template."""
        self.warnings: list[Problem] = []

    async def take(self, datasets: Sequence[Dataset], *, overwrite: bool) -> None:
        stored = await self._stored((dataset.name, dataset.metadata) for dataset in datasets)
        await asyncio.to_thread(self._take, datasets, stored, overwrite)

    async def release(self, *, delete: bool) -> list[Document]:
        """Gives the documents to delete."""
        doomed = []
        stored = await self._stored((each.name, each.metadata) for each in self._before.documents.values())
        for identity, document in stored.items():
            other = next((other for other in self._others if identity in other.documents), None)
            if delete and not other:
                doomed.append(document)
                self._removal.deleted_documents.append(document["name"])
            else:
                self._keep(document["name"], f"the template {other.name!r} has it too" if other else "it is data")
        return doomed

    def _take(self, datasets: Sequence[Dataset], stored: dict[bytes, Document], overwrite: bool) -> None:
        for dataset in datasets:
            identity, new = value_digest(dataset.name, dataset.metadata), value_digest(dataset.value)
            held = value_digest(stored[identity]["value"]) if identity in stored else new
            mine = _digest_in(self._before, identity)
            holder = next((other for other in self._others if _digest_in(other, identity) == held), None)
            if held != new and holder:
                self.replaced.append((dataset.name, holder.name))
                cause = f"this replaces the document {dataset.name!r} of the template {holder.name!r}"
                self._warn("replaces-document", cause, "give each its own metadata if both are needed", dataset)
            elif held not in (new, mine) and not overwrite:
                self._keep(dataset.name, "it has been changed here")
                if mine is not None:
                    self.shipped[identity] = self._before.documents[identity]
                if new != mine:
                    cause = f"the stored document {dataset.name!r} differs and may hold changes, so it was left"
                    self._warn("keeps-document", cause, "install with `overwrite` to write it", dataset)
                continue
            self.writes.append(dataset)
            self.shipped[identity] = Shipped(dataset.name, dataset.metadata, new)
        for identity, dropped in self._before.documents.items():
            if identity not in self.shipped:
                self.shipped[identity] = dropped
                self._keep(dropped.name, "the template has dropped it, but it is data")

    async def _stored(self, wanted: Iterable[tuple[str, Values]]) -> dict[bytes, Document]:
        """The document that an install would write over, for each name and metadata that has one."""
        by_name: dict[str, list[Values]] = {}
        for name, metadata in wanted:
            by_name.setdefault(name, []).append(metadata)
        stored: dict[bytes, Document] = {}
        for name, metadatas in by_name.items():
            # Each document is compared with each value of `$in`, so past a few it is quicker to sift them here.
            narrowed = {"metadata": {"$in": metadatas}} if len(metadatas) <= MOST_IN_FILTER else {}
            found = await self._store.find({"name": name, **narrowed})
            stored |= await asyncio.to_thread(_sifted, name, metadatas, found)
        return stored

    def _keep(self, name: str, reason: str) -> None:
        self._removal.kept.append(("document", name, reason))

    def _warn(self, code: str, cause: str, fix: str, dataset: Dataset) -> None:
        self.warnings.append(Problem(code, cause, fix, dataset.at, "warning"))


def _sifted(name: str, metadatas: list[Values], found: list[Document]) -> dict[bytes, Document]:
    first = {value_digest(name, document["metadata"]): document for document in reversed(found)}
    identities = (value_digest(name, metadata) for metadata in metadatas)
    return {identity: first[identity] for identity in identities if identity in first}


def _digest_in(record: Record, identity: bytes) -> bytes | None:
    return record.documents[identity].digest if identity in record.documents else None
