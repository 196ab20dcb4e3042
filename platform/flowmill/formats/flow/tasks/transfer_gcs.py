"""The types for Google Cloud Storage."""

from typing import TYPE_CHECKING, ClassVar, Literal

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.base import FlowScope, FlowTask, Text, flow_task, spec
from flowmill.formats.flow.places import place
from flowmill.formats.flow.tasks.transfer import (
    BucketDeleteList,
    BucketDownloads,
    BucketList,
    Remote,
    Transfer,
    path_of,
)

if TYPE_CHECKING:
    from flowmill.files import Source


@spec
class GcsTask(Transfer):
    """With no `serviceAccount`, it uses the operator's."""

    inert = (*FlowTask.inert, "projectId", "scopes", "concurrent")

    service_account: Text | None = None

    def credentials(self) -> dict[str, Text | None]:
        return {"service_account_key": self.service_account}


@flow_task("gcp.gcs.Upload")
@spec
class Upload(GcsTask):
    from_: Text
    to: Text

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        url = await _url(self.to, scope)
        await (await self.remote(attempt, scope)).upload({url: await scope.text(self.from_)})
        return {"uri": url}


@flow_task("gcp.gcs.Download")
@spec
class Download(GcsTask):
    from_: Text

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        remote, url = await self.remote(attempt, scope), await _url(self.from_, scope)
        [uri] = await remote.download([await remote.file(url)])
        return {"uri": uri, "bucket": url.split("/")[2], "path": path_of(url)}


@flow_task("gcp.gcs.Copy")
@spec
class Copy(GcsTask):
    from_: Text
    to: Text
    delete: bool = False

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        url, to = await _url(self.from_, scope), await _url(self.to, scope)
        await (await self.remote(attempt, scope)).copy(url, to, delete=self.delete)
        return {"uri": to}


@flow_task("gcp.gcs.Delete")
@spec
class Delete(GcsTask):
    uri: Text
    error_on_missing: bool = False

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        remote = await self.remote(attempt, scope)
        return await remote.delete_one(await _url(self.uri, scope), error_on_missing=self.error_on_missing)


@flow_task("gcp.gcs.List")
@spec
class List(GcsTask, BucketList):
    listed_as: ClassVar[str] = "blobs"

    from_: Text
    listing_type: Literal["DIRECTORY", "RECURSIVE"] = "DIRECTORY"
    reg_exp: Text | None = None

    async def listed(self, remote: Remote, scope: FlowScope) -> "list[Source]":
        deep = self.listing_type == "RECURSIVE"
        return await remote.under(await _url(self.from_, scope), deep=deep, pattern=self.reg_exp, name=str)

    def described(self, source: "Source") -> Values:
        names = {"uri": source.url, "bucket": source.url.split("/")[2], "name": path_of(source.url)}
        return names | {"size": source.size, "etag": source.version, "updateTime": source.modified}


@flow_task("gcp.gcs.Downloads")
@spec
class Downloads(List, BucketDownloads):
    move_directory: Text | None = None

    async def folder_to_move_to(self, scope: FlowScope) -> str | None:
        return await _url(self.move_directory, scope) if self.move_directory else None


@flow_task("gcp.gcs.DeleteList")
@spec
class DeleteList(List, BucketDeleteList):
    pass


async def _url(written: Text, scope: FlowScope) -> str:
    url = await place(written, scope)
    if not url.startswith("gs://"):
        raise FlowmillError("bad-url", "this is not a Cloud Storage URL", "write gs://bucket/name", written.at)
    return url if url.count("/") > 2 else f"{url}/"
