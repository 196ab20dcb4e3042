"""Copies a whole installation. A backup writes the pages of `exported`, a restore gives such pages to `take_in`."""

import asyncio
import shutil
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from flowmill.app.backup_file import check_backup, read_backup, write_backup
from flowmill.app.installation import has_key_of, proof_of_key, require_same_key
from flowmill.app.mill import Flowmill
from flowmill.core.problem import Conflict, FlowmillError, Unavailable
from flowmill.core.run import run_folder
from flowmill.core.settings import Settings
from flowmill.files.local import stamps_in
from flowmill.files.run_bucket import BLOCK, is_plain
from flowmill.files.source import draft_name
from flowmill.files.splitting import sync
from flowmill.stores.owners import Owners
from flowmill.stores.transfer import OWN_SHELF, RESTORING, TABLES, Page, adding, pages
from flowmill.triggers.lead import Lead

KEY, CHUNK, FILE = "key", "chunk", "files"
"""Pages beside the store's. The first proves the vault's key. A file's chunks come first, and then its path."""
Counts = Counter[str]
"""Rows, by table."""


async def backup(settings: Settings, path: Path, *, overwrite: bool = False) -> Counts:
    if not settings.store:
        _require_sqlite(settings.home)
    counts = Counts()
    async with Flowmill.of(settings) as mill:
        await write_backup(path, _counting(exported(mill), counts), replace=overwrite)
    return counts


async def restore(settings: Settings, path: Path, *, lost_key: bool = False) -> Counts:
    await asyncio.to_thread(check_backup, path)
    return await take_in(settings, read_backup(path), lost_key=lost_key)


async def migrate(settings: Settings, home: Path) -> Counts:
    """From the SQLite store in `home`, which is left as it is, to the store that `settings` name."""
    if not settings.store:
        fix = "set FLOWMILL_STORE and the cluster's other settings, then run this again"
        raise FlowmillError("no-cluster", "there is no MongoDB to migrate to", fix)
    _require_sqlite(home)
    environ = dict(settings.environ)
    if (home / "vault.key").exists():
        environ.pop("FLOWMILL_VAULT_KEY", None)
    old = replace(settings, home=home, environ=environ, store="", temporal="", vectors="", files="")
    owners = Owners(home / "owners")
    if Lead(old).is_taken() or any(owners.is_live_other(file.name) for file in home.glob("owners/*")):
        cause = f"a server or a run is at work in {home}, and would go on beside the cluster"
        raise Conflict("home-in-use", cause, "stop it, then run this again")
    async with Flowmill.of(old) as mill:
        return await take_in(settings, exported(mill))


async def exported(mill: Flowmill) -> AsyncIterator[Page]:
    """Files are read after the store's moment, so every file that a record names is among them."""
    settings = mill.settings
    await require_same_key(mill.store, settings)
    has_key = settings.environ.get("FLOWMILL_VAULT_KEY", "").strip() or (settings.home / "vault.key").exists()
    yield KEY, [[proof_of_key(settings)]] if has_key else []
    async with aclosing(mill.store.transfer().rows()) as rows:
        async for page in pages(rows):
            yield page
    async for path, stream in _files(mill):
        with stream:
            while chunk := await asyncio.to_thread(stream.read, BLOCK):
                yield CHUNK, [[chunk]]
        yield FILE, [[path]]


async def take_in(settings: Settings, given: AsyncIterator[Page], *, lost_key: bool = False) -> Counts:
    """Until it ends, the store is marked and nothing else opens it. If it fails, the store is left empty."""
    _, proofs = await anext(given, (KEY, None))
    if proofs is None:
        raise _foreign()
    if not lost_key and not all(has_key_of(proof, settings) for (proof,) in proofs):
        fix = "set FLOWMILL_VAULT_KEY to the key that was in use there: that variable, or the text of its vault.key"
        raise FlowmillError("wrong-vault-key", "what is to be copied was encrypted with another key", fix)
    async with Flowmill.of(settings, restoring=True) as mill:
        store, counts = mill.store, Counts()
        transfer, own = store.transfer(), store.shelf(OWN_SHELF)
        if not await own.get(RESTORING) and not await transfer.is_empty():
            fix = "name a new database in FLOWMILL_STORE" if settings.store else "set FLOWMILL_HOME to a new folder"
            raise Conflict("store-not-empty", "the store holds data already, and nothing is merged", fix)
        if mill.services.mirror:
            await mill.services.mirror.bucket.check()
        await store.commit(store.together(own.putting(RESTORING, b"1"), own.deleting("home"), own.deleting("key")))
        try:
            await transfer.clear()
            await _add_all(mill, _counting(given, counts), without_secrets=lost_key)
            if mill.cluster:
                await own.put("key", proof_of_key(settings))
                await mill.cluster.release_unfinished()
        except Exception:
            with suppress(Unavailable):  # then the mark stays
                await transfer.clear()
                await store.commit(store.together(own.deleting("key"), own.deleting(RESTORING)))
            raise
        await store.commit(own.deleting(RESTORING))
    return counts


async def _add_all(mill: Flowmill, given: AsyncIterator[Page], *, without_secrets: bool) -> None:
    with TemporaryFile(dir=mill.settings.home) as spool:
        async for table, rows in given:
            if table == CHUNK:
                spool.write(rows[0][0])
            elif table == FILE and is_plain(rows[0][0]):
                spool.seek(0)
                await _put_file(mill, rows[0][0], spool)
                spool.truncate(spool.seek(0))
            elif table in TABLES:
                kept = [row for row in rows if row[0] != "secrets"] if without_secrets and table == "shelves" else rows
                await mill.store.commit(adding(mill.store, table, kept))
            else:
                raise _foreign()


async def _files(mill: Flowmill) -> AsyncIterator[tuple[str, IO[bytes]]]:
    if mirror := mill.services.mirror:
        async for path, listed in mirror.bucket.under(""):
            try:
                yield path, await mirror.bucket.open(listed)
            except Unavailable:  # it has changed or expired since it was listed
                if source := await mirror.bucket.find(path):
                    yield path, await mirror.bucket.open(source)
        return
    for folder in run_folder(mill.settings.home, "").glob("*"):
        for path in stamps_in(folder):
            with suppress(FileNotFoundError):
                yield f"{folder.name}/{path}", (folder / path).open("rb")


async def _put_file(mill: Flowmill, path: str, content: IO[bytes]) -> None:
    if mirror := mill.services.mirror:
        return await mirror.bucket.write(path, lambda target: shutil.copyfileobj(content, target, BLOCK))
    file = run_folder(mill.settings.home, path)
    file.parent.mkdir(parents=True, exist_ok=True)
    # By a draft, since in a migration that keeps its home this is the very file that was read.
    with (draft := file.with_name(draft_name())).open("wb") as target:
        shutil.copyfileobj(content, target, BLOCK)
    sync([draft])
    draft.replace(file)
    return None


async def _counting(given: AsyncIterator[Page], counts: Counts) -> AsyncIterator[Page]:
    async for table, rows in given:
        counts[table] += len(rows)
        yield table, rows


def _require_sqlite(home: Path) -> None:
    if not (home / "flowmill.db").is_file():
        raise FlowmillError("no-store", f"there is no store in {home}", "name the folder that holds flowmill.db")


def _foreign() -> FlowmillError:
    return FlowmillError("bad-backup", "the file was not written by `flowmill backup`", "give one that was")
