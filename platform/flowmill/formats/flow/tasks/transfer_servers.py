"""The types for SFTP, FTP and FTPS."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.base import FlowScope, FlowTask, T, Text, flow_task, spec
from flowmill.formats.flow.places import place
from flowmill.formats.flow.tasks.scripts_files import Texts, texts
from flowmill.formats.flow.tasks.transfer import Action, Remote, Transfer, as_folder, last_part, named

if TYPE_CHECKING:
    from flowmill.files import Source


def for_each_protocol(name: str) -> Callable[[T], T]:
    return flow_task(*(f"fs.{scheme}.{name}" for scheme in ("sftp", "ftp", "ftps")))


@spec
class ServerTask(Transfer):
    inert = (*FlowTask.inert, "passiveMode", "remoteIpVerification", "dataChannelProtectionLevel")

    host: Text
    port: int | None = None
    username: Text | None = None
    password: Text | None = None
    keyfile: Text | None = None
    passphrase: Text | None = None
    host_key: Text | None = None
    ca: Text | None = None
    mode: Literal["EXPLICIT", "IMPLICIT"] | None = None
    root_dir: bool = True
    """Whether paths start at the user's folder."""

    def credentials(self) -> dict[str, Text | None]:
        same = {name: getattr(self, name) for name in ("username", "password", "passphrase", "host_key", "ca")}
        return same | {"private_key": self.keyfile}

    async def variables(self, scope: FlowScope) -> Values:
        return await Transfer.variables(self, scope) | ({"tls": self.mode.lower()} if self.mode else {})

    async def base(self, scope: FlowScope) -> str:
        """The URL at which paths start."""
        scheme, host = self.type.split(".")[-2], await place(self.host, scope)
        if "/" in host:
            raise FlowmillError("bad-value", "`host` holds a slash", "give only the server's name", self.host.at)
        port = self.port or (990 if self.mode == "IMPLICIT" else None)
        at_home, at_root = ("~/", "") if scheme == "sftp" else ("", "/")
        return f"{scheme}://{host}{f':{port}' if port else ''}/{at_home if self.root_dir else at_root}"

    async def url(self, path: Text, scope: FlowScope) -> str:
        text = await place(path, scope, is_within=True)
        return await self.base(scope) + f"/{text}".replace("/./", "/").removesuffix("/.").lstrip("/")


@for_each_protocol("Upload")
@spec
class Upload(ServerTask):
    from_: Text
    to: Text | None = None

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        uri, to = await scope.text(self.from_), await (self.url(self.to, scope) if self.to else self.base(scope))
        urls = named(to, [uri]) if to.endswith("/") else {to: uri}
        await (await self.remote(attempt, scope)).upload(urls)
        return {"from": uri, "to": next(iter(urls))}


@for_each_protocol("Uploads")
@spec
class Uploads(ServerTask):
    from_: Texts
    to: Text

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        urls = named(await self.url(self.to, scope), await texts(self.from_, scope))
        await (await self.remote(attempt, scope)).upload(urls)
        return {"files": [*urls]}


@for_each_protocol("Download")
@spec
class Download(ServerTask):
    from_: Text

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        remote, url = await self.remote(attempt, scope), await self.url(self.from_, scope)
        return {"from": url, "to": (await remote.download([await remote.file(url)]))[0]}


@for_each_protocol("Move")
@spec
class Move(ServerTask):
    from_: Text
    to: Text

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        url, to = await self.url(self.from_, scope), await self.url(self.to, scope)
        to += last_part(url) if to.endswith("/") else ""
        await (await self.remote(attempt, scope)).copy(url, to, delete=True)
        return {"from": url, "to": to}


@for_each_protocol("Delete")
@spec
class Delete(ServerTask):
    uri: Text
    error_on_missing: bool = False

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        remote = await self.remote(attempt, scope)
        return await remote.delete_one(await self.url(self.uri, scope), error_on_missing=self.error_on_missing)


@for_each_protocol("List")
@spec
class List(ServerTask):
    from_: Text
    reg_exp: Text | None = None
    recursive: bool = False

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        base = await self.base(scope)
        return {"files": [_file(each, base) for each in await self.listed(await self.remote(attempt, scope), scope)]}

    async def listed(self, remote: Remote, scope: FlowScope) -> "list[Source]":
        base, folder = await self.base(scope), as_folder(await self.url(self.from_, scope))
        return await remote.under(folder, deep=self.recursive, pattern=self.reg_exp, name=lambda url: _path(url, base))


@for_each_protocol("Downloads")
@spec
class Downloads(List):
    action: Action = "NONE"
    move_directory: Text | None = None

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        remote, base = await self.remote(attempt, scope), await self.base(scope)
        folder = await self.url(self.move_directory, scope) if self.move_directory else None
        sources, start = await self.listed(remote, scope), as_folder(await self.url(self.from_, scope))
        taken = list(zip(sources, await remote.take(sources, self.action, folder), strict=True))
        return {
            "files": [_file(source, base) | {"path": uri} for source, uri in taken],
            "outputFiles": {source.url.removeprefix(start): uri for source, uri in taken},
        }


def _path(url: str, base: str) -> str:
    return f"/{url.removeprefix(base)}"


def _file(source: "Source", base: str) -> Values:
    names = {"name": last_part(source.url), "path": _path(source.url, base)}
    return names | {"size": source.size, "fileType": "FILE", "updatedDate": source.modified}
