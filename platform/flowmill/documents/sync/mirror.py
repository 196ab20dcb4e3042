"""One sync of a source into a collection. A file's chunks, and the note of its version, are committed as one."""

import asyncio
import os
import posixpath
from collections import Counter
from contextlib import aclosing
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from flowmill.core.caller import Progress
from flowmill.core.codec import Values, decode, encode
from flowmill.core.ids import digest
from flowmill.core.problem import FlowmillError, TooLarge
from flowmill.core.settings import Settings
from flowmill.documents.requests import check_put
from flowmill.documents.service import Documents
from flowmill.documents.sync.formats import format_of
from flowmill.documents.sync.parser import SPLIT, Parser
from flowmill.documents.sync.vectors import Commit, PaidVectors
from flowmill.documents.texts import Embed, text_of
from flowmill.expressions.python import compile_expression
from flowmill.files import Access, Files, Source
from flowmill.stores.documents import Embedding, Put
from flowmill.stores.store import Store
from flowmill.stores.write import Write

CHUNK_SIZE = 1000
GROUP = 256  # chunks, or files, that share a commit
LARGEST_MB = 50
# Without the file's name, so that a renamed file keeps its vectors.
SELECTOR = "($.get('heading') + '\\n' + $.get('text')).strip()"


class SyncRequest(NamedTuple):
    source: str
    name: str
    embed: Embed | None
    chunk_size: int | None = None
    metadata: Values = {}  # noqa: RUF012


class FailedFile(TypedDict):
    source: str
    code: str
    cause: str
    fix: str


class Synced(TypedDict):
    """The first five count files."""

    added: int
    changed: int
    unchanged: int
    deleted: int
    skipped: int
    """Of other formats."""
    chunks: int
    """That the source has in the collection now."""
    embedded: int
    """Texts that were sent to the model."""
    failed: list[FailedFile]


class Note(NamedTuple):
    """What the collection holds of a file."""

    version: str
    chunks: int


class Mirror:
    def __init__(
        self, request: SyncRequest, documents: Documents, store: Store, settings: Settings, commit: Commit | None = None
    ) -> None:
        check_put(Put(request.name, None, request.metadata))
        if not isinstance(request.source, str):
            raise FlowmillError("bad-value", f"`from` is {request.source!r:.80}", "give one folder, glob or bucket")
        self._size = CHUNK_SIZE if request.chunk_size is None else request.chunk_size
        if not 100 <= self._size <= 100_000:
            raise FlowmillError("bad-value", f"the chunk size is {self._size}", "give 100 to 100000 characters")
        self._request, self._documents, self._store = request, documents, store
        self._commit: Commit = commit or store.commit
        self._origin = _origin(request.source, settings.project)
        self._ours = {"name": request.name, "metadata.sync": self._origin}
        shelf = f"sync {digest(encode([request.name, self._origin]))}"
        self._shelf, self._paid = store.shelf(shelf), PaidVectors(store, f"{shelf} vectors", self._commit)
        self._manner = digest(encode([self._size, request.metadata, bool(request.embed)]))
        self._notes: dict[str, Note] = {}

    async def run(self, files: Files, access: Access) -> Synced:
        listed, skipped = await self._list(files, access)
        await self._load_notes()
        if self._notes and not listed:
            cause = f"{self._origin} holds no Markdown, HTML, text or PDF file, so nothing was deleted"
            fix = "check that it is mounted; to remove its documents, use `flowmill documents delete`"
            raise FlowmillError("empty-source", cause, fix)
        await self._paid.load()
        noted = {name: note.version for name, note in self._notes.items()}
        # New files first and deletions last, while the collection still has the vectors of a file that was renamed.
        due = sorted(
            (name for name in listed if noted.get(name) != self._version(listed[name])), key=noted.__contains__
        )
        failed = await self._take({name: listed[name] for name in due}, files, access)
        gone = [name for name in noted if name not in listed]
        for start in range(0, len(gone), GROUP):
            await self._remove(gone[start : start + GROUP])
        if not failed and (leftovers := self._paid.clearing()):
            await self._commit(self._store.together(*leftovers))
        done = set(due) - {each["source"] for each in failed}
        return Synced(
            added=len(done - noted.keys()),
            changed=len(done & noted.keys()),
            unchanged=len(listed) - len(due),
            deleted=len(gone),
            skipped=skipped,
            chunks=sum(note.chunks for note in self._notes.values()),
            embedded=self._paid.bought,
            failed=failed,
        )

    async def _list(self, files: Files, access: Access) -> tuple[dict[str, Source], int]:
        """The files of our formats by name, and how many others there are."""
        pattern = self._request.source
        sources = await files.list(pattern, access)

        def named() -> dict[str, Source]:
            found, name_of = dict[str, Source](), files.namer(pattern, access)
            for source in (each for each in sources if format_of(each.url)):
                name = _printable(name_of(source))
                found[_printable(source.url) if name in found else name] = source  # links may share a last name
            return found

        found = await asyncio.to_thread(named)
        return found, len(sources) - len(found)

    async def _load_notes(self) -> None:
        """A file that has lost chunks to someone's `delete` counts as changed."""
        self._notes = {name: Note(*decode(note)) for name, note in (await self._shelf.items()).items()}
        if await self._documents.count(self._ours) != sum(note.chunks for note in self._notes.values()):
            for name, note in self._notes.items():
                if (held := await self._documents.count(self._ours | {"metadata.source": name})) != note.chunks:
                    self._notes[name] = Note("", held)

    async def _take(self, due: dict[str, Source], files: Files, access: Access) -> list[FailedFile]:
        failed: list[FailedFile] = []
        puts: list[Put] = []
        notes: dict[str, Note] = {}
        async with aclosing(Parser()) as parser:
            for done, (name, source) in enumerate(due.items(), 1):
                try:
                    made = await self._read(name, source, files, access, parser)
                except FlowmillError as error:
                    cause, fix = f"{name} was not synced: {error.problem.cause}", error.problem.fix
                    failed.append(FailedFile(source=name, code=error.code, cause=cause, fix=fix))
                else:
                    puts += made
                    notes[name] = Note(self._version(source), len(made))
                if notes and (max(len(puts), len(notes)) >= GROUP or done == len(due)):
                    await self._write(puts, notes)
                    puts, notes = [], {}
                access.caller.progress(Progress(f"Syncing {self._origin}", done, len(due), failed=len(failed)))
        return failed

    async def _read(self, name: str, source: Source, files: Files, access: Access, parser: Parser) -> list[Put]:
        if source.size > LARGEST_MB * 10**6:
            raise TooLarge("file-too-large", f"it is larger than {LARGEST_MB} MB", SPLIT)
        request, data = self._request, await files.read(source, access)
        title, chunks = await parser.chunks(data, format_of(source.url) or "", self._size)
        title = title or posixpath.splitext(posixpath.basename(name))[0]
        puts, seen = [], Counter[tuple[str, str]]()
        for position, (text, heading, page) in enumerate(chunks):
            seen[heading, text] += 1
            mark = digest(encode([name, heading, text, seen[heading, text], request.metadata]))
            place = {"heading": heading, "source": name, "page": page, "position": position}
            metadata = request.metadata | {"sync": self._origin, "source": name, "chunk": mark}
            puts.append(Put(request.name, {"text": text, "title": title} | place, metadata, "same-metadata"))
        return puts

    async def _write(self, puts: list[Put], notes: dict[str, Note]) -> None:
        writes: list[Write[Any]] = [self._shelf.putting(name, encode(list(note))) for name, note in notes.items()]
        if (embed := self._request.embed) and puts:
            spaces = await self._store.documents.embeddings.spaces([self._request.name])
            embedder, selector = self._documents.embedder(embed, spaces), compile_expression(SELECTOR)
            for space in spaces:
                embedder.check(space)
            texts = [text_of(put.value, selector) for put in puts]
            made = zip(puts, await self._paid.vectors(embedder, texts, next(iter(spaces), None)), texts, strict=True)
            puts = [put._replace(embedding=Embedding(embedder.model, new, text, SELECTOR)) for put, new, text in made]
            writes += self._paid.releasing(embedder.model, texts)
        kept = [put.metadata["chunk"] for put in puts if put.metadata]
        others = self._ours | {"metadata.source": {"$in": list(notes)}, "metadata.chunk": {"$nin": kept}}
        writes += [await self._documents.putting(puts), self._documents.deleting(others)]
        await self._commit(self._store.together(*writes))
        self._notes.update(notes)

    async def _remove(self, names: list[str]) -> None:
        chunks = self._documents.deleting(self._ours | {"metadata.source": {"$in": names}})
        await self._commit(self._store.together(chunks, *map(self._shelf.deleting, names)))
        for name in names:
            del self._notes[name]

    def _version(self, source: Source) -> str:
        return f"{self._manner} {source.version}"


def _origin(source: str, project: Path | None) -> str:
    """The same for every way of writing one source. In the project it is relative, since projects are moved."""
    path = source.removeprefix("file://")
    if "://" in path:
        return path.rstrip("/")
    normal = Path(os.path.normpath(path))
    homes = [home for home in (project, project.resolve()) if normal.is_relative_to(home)] if project else []
    return _printable(str(normal.relative_to(homes[0]) if homes else normal))


def _printable(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()
