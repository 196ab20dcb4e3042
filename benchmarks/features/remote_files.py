"""Files on MinIO and on OpenSSH. The bare form is obstore or asyncssh, already connected, with 16 files at once."""

import hashlib
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.features import data
from benchmarks.features.files import file_task, taken
from benchmarks.features.jobs import Job, Values, feature, flow, workflow
from benchmarks.features.site import Site, each
from benchmarks.harness import service
from flowmill.core.ids import new_id


class Remote(NamedTuple):
    """An empty folder on a server."""

    url: str
    keys: Values
    tasks: list[Values]
    """Of a flow: `up` sends the input `file`, and `down` fetches it again."""
    fetched: str
    """The output of `down` that names the file."""
    put: Callable[[str, Path], Awaitable[Any]]
    get: Callable[[str], Awaitable[bytes]]
    names: Callable[[], Awaitable[list[str]]]
    empty: Callable[[], Awaitable[Any]]


async def s3(site: Site) -> Remote:
    import obstore
    from botocore.session import Session

    server, bucket = service("s3"), f"bench-{new_id()}"
    endpoint, key, secret = f"http://{server.hostname}:{server.port}", server.username, server.password
    admin = Session().create_client(
        "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id=key, aws_secret_access_key=secret
    )
    admin.create_bucket(Bucket=bucket)
    login: Any = {"endpoint": endpoint, "region": "us-east-1", "access_key_id": key, "secret_access_key": secret}
    store = obstore.store.S3Store(bucket, config=login, client_options={"allow_http": True})

    async def get(name: str) -> bytes:
        return bytes(await (await store.get_async(name)).bytes_async())

    async def names() -> list[str]:
        return [found["path"] for found in await store.list().collect_async()]

    async def empty() -> None:
        await store.delete_async(await names())

    site.closing.callback(admin.delete_bucket, Bucket=bucket)
    site.closing.push_async_callback(empty)
    place = {"endpointOverride": endpoint, "region": "us-east-1", "accessKeyId": key, "secretKeyId": secret}
    place |= {"bucket": bucket, "key": "rows.csv"}
    tasks = [
        {"id": "up", "type": "aws.s3.Upload", "from": "{{ inputs.file }}", **place},
        {"id": "down", "type": "aws.s3.Download", **place},
    ]
    keys = {"context-variables": {f"s3://{bucket}": login}}
    return Remote(f"s3://{bucket}/", keys, tasks, "uri", store.put_async, get, names, empty)


async def sftp(site: Site) -> Remote:
    import asyncssh

    server, folder = service("ssh"), new_id()
    key, host_key = (Path(server.path, name).read_text() for name in ("user", "ed25519.pub"))
    connecting = asyncssh.connect(
        server.hostname,
        server.port,
        username=server.username,
        client_keys=[asyncssh.import_private_key(key)],
        known_hosts=([asyncssh.import_public_key(host_key)], [], []),
        agent_path=None,
        config=None,
    )
    connection = await site.closing.enter_async_context(connecting)
    client = await site.closing.enter_async_context(connection.start_sftp_client())
    await client.mkdir(folder)
    site.closing.push_async_callback(client.rmtree, folder)

    async def get(name: str) -> bytes:
        async with client.open(f"{folder}/{name}", "rb") as file:
            return bytes(await file.read())

    async def names() -> list[str]:
        return [name for name in await client.listdir(folder) if name not in (".", "..")]

    async def empty() -> None:
        await each(lambda name: client.remove(f"{folder}/{name}"), await names())

    place = {"host": server.hostname, "port": server.port, "username": server.username, "keyfile": key}
    tasks = [
        {"id": "up", "type": "fs.sftp.Upload", "from": "{{ inputs.file }}", "to": f"{folder}/rows.csv", **place},
        {"id": "down", "type": "fs.sftp.Download", "from": f"{folder}/rows.csv", **place},
    ]
    root = f"sftp://{server.hostname}:{server.port}"
    keys = {"context-variables": {root: {"username": server.username, "private_key": key, "host_key": host_key}}}
    url = f"{root}/~/{folder}/"
    return Remote(url, keys, tasks, "to", lambda name, path: client.put(path, f"{folder}/{name}"), get, names, empty)


def small_files(site: Site, count: int) -> Path:
    for number, text in enumerate(data.texts(count, 200)):
        site.path(f"in/{number}.txt").write_text(text)
    return site.path("in")


def _jobs(connect: Callable[[Site], Awaitable[Remote]]) -> None:
    @feature(10, "files", f"{connect.__name__}-upload")
    async def upload(site: Site, n: int) -> Job:
        remote, folder = await connect(site), small_files(site, n)

        def bare() -> Any:
            return each(lambda path: remote.put(path.name, path), folder.iterdir())

        async def seen(_: Any) -> Any:
            found = dict(zip(names := await remote.names(), await each(remote.get, names), strict=True))
            await remote.empty()
            return found

        tasks = file_task({"action": "copy", "from": "data/in/", "to": remote.url}, "$['files']")
        return await workflow(site, tasks, {}, bare, remote.keys, seen=seen)

    @feature(10, "files", f"{connect.__name__}-download")
    async def download(site: Site, n: int) -> Job:
        remote = await connect(site)
        await each(lambda path: remote.put(path.name, path), small_files(site, n).iterdir())

        async def fetch(name: str) -> Path:
            (path := site.path(f"bare/{name}")).write_bytes(await remote.get(name))
            return path

        async def bare() -> Any:
            return await each(fetch, await remote.names())

        def seen(names: Any) -> Any:
            return {Path(name).name: taken(site.folder / name, Path.read_text) for name in names}

        tasks = file_task({"action": "copy", "from": remote.url, "to": "data/out/"}, "$['files']")
        return await workflow(site, tasks, {}, bare, remote.keys, seen=seen)

    @feature(5000, "rows, there and back", f"{connect.__name__}-large-file-flow")
    async def large_file(site: Site, n: int) -> Job:
        remote, source = await connect(site), data.write_csv(site.path("rows.csv"), data.rows(n))

        async def bare() -> str:
            await remote.put(source.name, source)
            site.path("bare.csv").write_bytes(content := await remote.get(source.name))
            return hashlib.md5(content).hexdigest()

        result = f"{{{{ read(outputs.down.{remote.fetched}) | md5 | toJson }}}}"
        return await flow(site, remote.tasks, result, {"file": source}, bare)


_jobs(s3)
_jobs(sftp)
