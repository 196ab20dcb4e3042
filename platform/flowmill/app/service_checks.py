"""For `flowmill doctor`: one line for each service of a cluster, whatever is wrong with the others."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from flowmill.app.doctor import failed_check, passed_check, troubled_check
from flowmill.app.installation import require_same_home, require_same_key
from flowmill.app.mill import Flowmill
from flowmill.app.views import CheckView
from flowmill.app.wording import counted
from flowmill.core.extras import extra
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings
from flowmill.stores.opening import open_store

PATIENCE = 20.0
Check = Callable[[Settings], Awaitable[list[CheckView]]]


async def examine_services(settings: Settings) -> list[CheckView]:
    """Nothing on one machine, which has none."""
    wanted: list[tuple[str, Check, str]] = [
        ("mongodb", _mongo, settings.store),
        ("temporal", _temporal, settings.temporal),
        ("qdrant", _qdrant, settings.vectors or settings.temporal),
        ("bucket", _bucket, settings.files or settings.temporal),
    ]
    found = await asyncio.gather(*(_tried(name, check, settings) for name, check, is_wanted in wanted if is_wanted))
    return [check for checks in found for check in checks]


async def _tried(name: str, check: Check, settings: Settings) -> list[CheckView]:
    try:
        return await asyncio.wait_for(check(settings), PATIENCE)
    except FlowmillError as error:
        return [failed_check(name, error)]
    except TimeoutError:
        return [troubled_check(name, "error", f"no answer in {PATIENCE:g} s", "check its address, and that it runs")]


async def _mongo(settings: Settings) -> list[CheckView]:
    store = await open_store(settings)
    try:
        from flowmill.stores.mongo.connection import LIFETIME, name_of
        from flowmill.stores.mongo.store import MongoStore

        checks = [passed_check("mongodb", f"{name_of(settings.store)} answers, as a replica set")]
        assert isinstance(store, MongoStore)
        most = max(int(settings.worker_timeout), 1)
        if settings.temporal and (lifetime := await store.transaction_lifetime() or 0) > most:
            detail = f"a worker that hangs in a commit can hold up others for {lifetime:g} s, past `worker-timeout`"
            fix = f"start mongod with `--setParameter {LIFETIME}={min(most, 20)}`"
            checks.append(troubled_check("transactions", "warning", detail, fix))
        for name, require in (("vault key", require_same_key), ("home", require_same_home)):
            try:
                await require(store, settings)
            except FlowmillError as error:
                checks.append(failed_check(name, error))
        return checks
    finally:
        await store.close()


async def _temporal(settings: Settings) -> list[CheckView]:
    with extra("cluster"):
        from flowmill.cluster.engine import USUAL_QUEUE
        from flowmill.cluster.temporal import SERVERS, Temporal
    temporal = Temporal(settings)
    workers, servers = len(await temporal.pollers(USUAL_QUEUE)), len(await temporal.pollers(SERVERS))
    detail = f"{settings.temporal}: {counted(workers, 'worker')} on the default queue, {counted(servers, 'server')}"
    if workers and servers:
        return [passed_check("temporal", detail)]
    fix = "schedules fire once `flowmill serve` runs" if workers else "runs wait until `flowmill worker` runs"
    return [troubled_check("temporal", "warning", detail, fix)]


async def _qdrant(settings: Settings) -> list[CheckView]:
    if not settings.vectors:
        return [passed_check("qdrant", "not set: each process builds an index of its own from the store")]
    with extra("cluster"):
        from flowmill.documents.qdrant import Server
    server = Server(settings)
    try:
        count = len(await server.collections())
    finally:
        await server.close()
    return [passed_check("qdrant", f"{settings.vectors} answers, with {counted(count, 'collection')}")]


async def _bucket(settings: Settings) -> list[CheckView]:
    if not settings.files:
        detail = "not set: runs' files and uploads work only if all servers and workers share one home folder"
        return [troubled_check("bucket", "warning", detail, "set FLOWMILL_FILES to a bucket's URL")]
    with TemporaryDirectory(prefix="flowmill-") as home:
        async with Flowmill.of(replace(settings, home=Path(home), store="", temporal="", vectors="")) as mill:
            assert mill.services.mirror
            await mill.services.mirror.bucket.check()
    return [passed_check("bucket", f"{settings.files} can be listed and written")]
