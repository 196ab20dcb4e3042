"""Moving files between internal storage and S3."""

import shutil
from typing import TYPE_CHECKING, BinaryIO

from flowmill.core.codec import Values
from flowmill.core.problem import NotFound
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.base import FlowScope, FlowTask, Text, flow_task, spec

if TYPE_CHECKING:
    from flowmill.files import Access


@spec
class S3Task(FlowTask):
    """With no keys and no endpoint of its own, it uses the operator's."""

    inert = (*FlowTask.inert, "forcePathStyle", "compatibilityMode")

    bucket: Text
    key: Text
    region: Text | None = None
    access_key_id: Text | None = None
    secret_key_id: Text | None = None
    session_token: Text | None = None
    endpoint_override: Text | None = None
    sts_role_arn: Text | None = None
    sts_role_external_id: Text | None = None
    sts_role_session_name: Text | None = None
    sts_endpoint_override: Text | None = None

    async def access(self, attempt: Attempt, scope: FlowScope) -> "Access":
        from flowmill.files import Access

        properties = {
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
        variables = {name: await scope.text(value) for name, value in properties.items() if value}
        return Access(lambda _: variables, attempt)


@flow_task("aws.s3.Upload")
@spec
class Upload(S3Task):
    from_: Text

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        bucket, key, uri = [await scope.text(value) for value in (self.bucket, self.key, self.from_)]
        access = await self.access(attempt, scope)

        async def call() -> Values:
            with scope.storage.path(uri).open("rb") as source:
                await scope.services.files.write(f"s3://{bucket}/{key}", access, lambda target: _copy(source, target))
            return {"bucket": bucket, "key": key}

        return await attempt.once([bucket, key, uri], call)


@flow_task("aws.s3.Download")
@spec
class Download(S3Task):
    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        url = f"s3://{await scope.text(self.bucket)}/{await scope.text(self.key)}"
        files, access = scope.services.files, await self.access(attempt, scope)

        async def call() -> Values:
            found = next((source for source in await files.list(url, access) if source.url == url), None)
            if found is None:
                raise NotFound("file-not-found", f"there is no file {url}", "give one object's whole key", self.at)
            with await files.open(found, access) as source:
                uri = await scope.storage.write(url, lambda target: _copy(source, target))
            return {"uri": uri, "contentLength": found.size}

        return await attempt.once(url, call)


def _copy(source: BinaryIO, target: BinaryIO) -> None:
    shutil.copyfileobj(source, target, 2**20)
