"""Files that runs read and write: on disk, in buckets, and on SFTP and FTP servers."""

from flowmill.files.service import Files
from flowmill.files.source import Access, Source

__all__ = ["Access", "Files", "Source"]
