"""What the types share that move files between internal storage and a bucket or server."""

import shutil
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import IO, TYPE_CHECKING, Any, ClassVar, Literal
from urllib.parse import unquote

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, NotFound
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.base import FlowScope, FlowTask, Text, spec
from flowmill.formats.flow.dynamic import matches

if TYPE_CHECKING:
    from flowmill.files import Source

Action = Literal["NONE", "DELETE", "MOVE"]


@spec
class Transfer(FlowTask):
    def credentials(self) -> dict[str, Text | None]:
        """Its properties, by the names that the storage's `context-variables` have."""
        raise NotImplementedError

    async def variables(self, scope: FlowScope) -> Values:
        return {name: await scope.text(value) for name, value in self.credentials().items() if value}

    async def remote(self, attempt: Attempt, scope: FlowScope) -> "Remote":
        return Remote(attempt, scope, await self.variables(scope))


@spec
class BucketList(Transfer):
    """Works on the files that its filters pick."""

    listed_as: ClassVar[str]
    """The output that holds the files."""

    filter: Literal["FILES", "BOTH"] = "FILES"

    async def listed(self, remote: "Remote", scope: FlowScope) -> "list[Source]":
        raise NotImplementedError

    def described(self, source: "Source") -> Values:
        raise NotImplementedError

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        return {self.listed_as: [*map(self.described, await self.listed(await self.remote(attempt, scope), scope))]}


@spec
class BucketDownloads(BucketList):
    action: Action = "NONE"

    async def folder_to_move_to(self, scope: FlowScope) -> str | None:
        raise NotImplementedError

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        remote, folder = await self.remote(attempt, scope), await self.folder_to_move_to(scope)
        sources = await self.listed(remote, scope)
        taken = list(zip(sources, await remote.take(sources, self.action, folder), strict=True))
        return {
            self.listed_as: [self.described(source) | {"uri": uri} for source, uri in taken],
            "outputFiles": {path_of(source.url): uri for source, uri in taken},
        }


@spec
class BucketDeleteList(BucketList):
    error_on_empty: bool = False

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        remote = await self.remote(attempt, scope)
        return await remote.delete_all(await self.listed(remote, scope), error_on_empty=self.error_on_empty)


class Remote:
    """For one task. A run that is resumed goes on with the files that it listed, and repeats no finished step."""

    def __init__(self, attempt: Attempt, scope: FlowScope, variables: Values) -> None:
        from flowmill.files import Access

        self._attempt, self._scope = attempt, scope
        self.files, self.access = scope.services.files, Access(lambda _: variables, attempt)

    async def find(self, url: str) -> "Source | None":
        """That very file: its name is no glob, and no folder."""
        return next((each for each in await self._listed(url, must_exist=False) if each.url == url), None)

    async def file(self, url: str) -> "Source":
        if found := await self.find(url):
            return found
        raise NotFound("file-not-found", f"there is no file {url}", "give one file's whole name")

    async def under(
        self, prefix: str, *, deep: bool, pattern: Text | None, name: Callable[[str], str]
    ) -> "list[Source]":
        """The files whose URLs start so, and whose `name` the whole regular expression matches."""
        shape = await self._scope.text(pattern)
        found = await self._listed(prefix[: prefix.rfind("/") + 1] + ("" if deep else "*"), must_exist=True)
        found = [each for each in found if each.url.startswith(prefix)]
        return [each for each in found if matches(shape, name(each.url), pattern.at)] if pattern else found

    async def upload(self, urls: dict[str, str]) -> None:
        """`urls` gives the storage URI that each is to hold."""

        async def call() -> None:
            for url, uri in urls.items():
                with self._scope.storage.path(uri).open("rb") as stream:
                    await self.files.write(url, self.access, partial(copy_stream, stream))

        await self._attempt.once(["upload", urls], call)

    async def download(self, sources: "list[Source]") -> list[str]:
        async def one(source: "Source") -> str:
            with await self.files.open(source, self.access) as stream:
                return await self._scope.storage.write(source.url, partial(copy_stream, stream))

        async def call() -> list[str]:
            return [await one(source) for source in sources]

        return await self._attempt.once("download", call)

    async def take(self, sources: "list[Source]", action: Action, folder: str | None) -> list[str]:
        """Gives the URIs of their copies. Only once those are on record are they deleted, or moved to `folder`."""
        targets = {}
        if action == "MOVE":
            if not folder:
                raise FlowmillError("missing-key", "MOVE has no folder to move to", "give `moveTo` or `moveDirectory`")
            urls = [source.url for source in sources]
            targets = dict(zip(urls, _in_folder(folder, [*map(last_part, urls)]), strict=True))

        async def clear() -> None:
            for number, source in enumerate(sources):
                try:
                    await self._remove(source, targets.get(source.url))
                except FlowmillError as error:
                    if not number:
                        raise
                    # To fail now would lose the files that are already gone from there.
                    self._attempt.log("warning", f"{source.url} was downloaded, but is still there: {error}")

        uris = await self.download(sources)
        if action != "NONE":
            await self._attempt.once("clear", clear)
        return uris

    async def copy(self, url: str, to: str, *, delete: bool) -> None:
        await self._attempt.once(
            ["copy", to], partial(self._remove if delete else self._copy, await self.file(url), to)
        )

    async def delete_all(self, sources: "list[Source]", *, error_on_empty: bool) -> Values:
        async def call() -> None:
            for source in sources:
                await self.files.delete(source, self.access)

        if error_on_empty and not sources:
            raise NotFound("file-not-found", "there is no file to delete", "check the filters, or drop errorOnEmpty")
        await self._attempt.once("delete", call)
        return {"count": len(sources), "size": sum(source.size for source in sources)}

    async def delete_one(self, url: str, *, error_on_missing: bool) -> Values:
        if found := await (self.file(url) if error_on_missing else self.find(url)):
            await self._attempt.once("delete", partial(self.files.delete, found, self.access))
        return {"uri": url, "deleted": found is not None}

    async def _copy(self, source: "Source", to: str) -> None:
        with await self.files.open(source, self.access) as stream:
            await self.files.write(to, self.access, partial(copy_stream, stream))

    async def _remove(self, source: "Source", to: str | None) -> None:
        """Delete it, or move it to `to`. A file that has been replaced since it was listed is another, and stays."""
        if to == source.url:
            return
        found = await self._look(source.url, must_exist=False)
        if any((each.url, each.version) == (source.url, source.version) for each in found):
            if to:
                await self._copy(source, to)
            await self.files.delete(source, self.access)

    async def _listed(self, pattern: str, *, must_exist: bool) -> "list[Source]":
        from flowmill.files import Source

        async def call() -> list[Any]:
            return [[*each] for each in await self._look(pattern, must_exist=must_exist)]

        return [Source(*each) for each in await self._attempt.once(["list", pattern], call)]

    async def _look(self, pattern: str, *, must_exist: bool) -> "list[Source]":
        try:
            return await self.files.list(pattern, self.access)
        except NotFound as error:
            if must_exist or error.code != "file-not-found":
                raise
            return []


def copy_stream(source: IO[bytes], target: IO[bytes]) -> None:
    shutil.copyfileobj(source, target, 2**20)


def last_part(url: str) -> str:
    return url.rpartition("/")[2]


def path_of(url: str) -> str:
    """What follows the bucket or host."""
    return url.split("/", 3)[3]


def as_folder(url: str) -> str:
    return url if url.endswith("/") else f"{url}/"


def named(folder: str, uris: list[str]) -> dict[str, str]:
    """For `Remote.upload`: files of internal storage under their own names."""
    return dict(zip(_in_folder(folder, [unquote(last_part(uri)) for uri in uris]), uris, strict=True))


def _in_folder(folder: str, names: list[str]) -> list[str]:
    folder = as_folder(folder)
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise FlowmillError("bad-value", f"{count} files would all become {folder}{name}", "take them one by one")
    return [folder + name for name in names]
