"""Unpacking a zip into internal storage."""

import shutil
from functools import partial
from typing import TYPE_CHECKING, BinaryIO, Literal

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, TooLarge
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.base import FlowScope, FlowTask, Text, flow_task, spec

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

MOST_FILES = 10_000


@flow_task("compress.ArchiveDecompress")
@spec
class ArchiveDecompress(FlowTask):
    """A member's name is only a key of the output `files`, and never a path on disk."""

    from_: Text
    algorithm: Literal["ZIP"]

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        import zipfile
        import zlib

        path, most = scope.storage.path(await scope.text(self.from_)), scope.services.settings.max_download_mb
        try:
            with zipfile.ZipFile(path) as archive:
                members = [member for member in archive.infolist() if not member.is_dir()]
                # A member never gives more bytes than it declares.
                if len(members) > MOST_FILES or sum(member.file_size for member in members) > most * 2**20:
                    cause = f"the archive holds over {MOST_FILES:,} files or {most} MB"
                    raise TooLarge("result-too-large", cause, "split it, or raise max-download-mb", self.at)
                write = scope.storage.write
                return {"files": {m.filename: await write(m.filename, partial(_unpack, archive, m)) for m in members}}
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            cause = f"{path.name} cannot be read as a zip: {error}"
            raise FlowmillError("damaged-file", cause, "check the file, and that it has no password", self.at) from None


def _unpack(archive: "ZipFile", member: "ZipInfo", target: BinaryIO) -> None:
    with archive.open(member) as source:
        shutil.copyfileobj(source, target, 2**20)
