"""The types for S3."""

from typing import TYPE_CHECKING, ClassVar, Literal

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.base import FlowScope, FlowTask, Spec, Text, flow_task, spec
from flowmill.formats.flow.places import place
from flowmill.formats.flow.tasks.scripts_files import Texts, texts
from flowmill.formats.flow.tasks.transfer import (
    BucketDeleteList,
    BucketDownloads,
    BucketList,
    Remote,
    Transfer,
    named,
    path_of,
)

if TYPE_CHECKING:
    from flowmill.files import Source


@spec
class Aws(Spec):
    """With no keys and no endpoint of its own, it uses the operator's."""

    region: Text | None = None
    access_key_id: Text | None = None
    secret_key_id: Text | None = None
    session_token: Text | None = None
    endpoint_override: Text | None = None
    sts_role_arn: Text | None = None
    sts_role_external_id: Text | None = None
    sts_role_session_name: Text | None = None
    sts_endpoint_override: Text | None = None

    def credentials(self) -> dict[str, Text | None]:
        return {
            "region": self.region,
            "access_key_id": self.access_key_id,
            "secret_access_key": self.secret_key_id,
            "session_token": self.session_token,
            "endpoint": self.endpoint_override,
            "role_arn": self.sts_role_arn,
            "external_id": self.sts_role_external_id,
            "role_session_name": self.sts_role_session_name,
            "sts_endpoint": self.sts_endpoint_override,
        }


@spec
class S3Task(Aws, Transfer):
    inert = (*FlowTask.inert, "forcePathStyle", "compatibilityMode", "encodingType", "concurrent")


@spec
class Place(Spec):
    bucket: Text | None = None
    key: Text


@spec
class InBucket(S3Task):
    bucket: Text

    async def url(self, key: Text | None, scope: FlowScope) -> str:
        return await _url(self.bucket, key, scope)


@flow_task("aws.s3.Upload")
@spec
class Upload(InBucket):
    """With several files, `key` is their folder."""

    key: Text
    from_: Texts

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        url, uris = await self.url(self.key, scope), await texts(self.from_, scope)
        is_one = len(uris) == 1 and not url.endswith("/")
        await (await self.remote(attempt, scope)).upload({url: uris[0]} if is_one else named(url, uris))
        return _place(url)


@flow_task("aws.s3.Download")
@spec
class Download(InBucket):
    key: Text

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        remote = await self.remote(attempt, scope)
        source = await remote.file(await self.url(self.key, scope))
        return {"uri": (await remote.download([source]))[0], "contentLength": source.size}


@flow_task("aws.s3.Delete")
@spec
class Delete(InBucket):
    key: Text

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        remote = await self.remote(attempt, scope)
        return await remote.delete_one(await self.url(self.key, scope), error_on_missing=False)


@flow_task("aws.s3.Copy")
@spec
class Copy(S3Task):
    from_: Place
    to: Place
    delete: bool = False

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        url = await _url(self.from_.bucket, self.from_.key, scope)
        to = await _url(self.to.bucket or self.from_.bucket, self.to.key, scope)
        await (await self.remote(attempt, scope)).copy(url, to, delete=self.delete)
        return _place(to)


@flow_task("aws.s3.CreateBucket")
@spec
class CreateBucket(InBucket):
    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        url, remote = await self.url(None, scope), await self.remote(attempt, scope)
        region = await attempt.once(url, lambda: remote.files.create_bucket(url, remote.access))
        return {"bucket": _place(url)["bucket"], "region": region}


@flow_task("aws.s3.List")
@spec
class List(InBucket, BucketList):
    listed_as: ClassVar[str] = "objects"

    prefix: Text | None = None
    delimiter: Literal["/"] | None = None
    marker: Text | None = None
    max_keys: int | None = None
    regexp: Text | None = None

    async def listed(self, remote: Remote, scope: FlowScope) -> "list[Source]":
        prefix, marker = await self.url(self.prefix, scope), await scope.text(self.marker)
        found = await remote.under(prefix, deep=not self.delimiter, pattern=self.regexp, name=path_of)
        return [each for each in found if path_of(each.url) > marker][: self.max_keys]

    def described(self, source: "Source") -> Values:
        return {
            "key": path_of(source.url),
            "size": source.size,
            "etag": source.version,
            "lastModified": source.modified,
        }


@flow_task("aws.s3.Downloads")
@spec
class Downloads(List, BucketDownloads):
    move_to: Place | None = None

    async def folder_to_move_to(self, scope: FlowScope) -> str | None:
        return await _url(self.move_to.bucket or self.bucket, self.move_to.key, scope) if self.move_to else None


@flow_task("aws.s3.DeleteList")
@spec
class DeleteList(List, BucketDeleteList):
    pass


async def _url(bucket: Text | None, key: Text | None, scope: FlowScope) -> str:
    name = await place(bucket, scope)
    if not name or "/" in name:
        raise FlowmillError(
            "bad-value", f"{name[:80]!r} is not a bucket's name", "give `bucket`, without s3:// or a key"
        )
    return f"s3://{name}/{await scope.text(key)}"


def _place(url: str) -> Values:
    return {"bucket": url.split("/")[2], "key": path_of(url)}
