"""Files that runs read and write: on disk, S3, Google Cloud Storage and Azure."""

from flowmill.files.service import Files
from flowmill.files.source import Access, Source

__all__ = ["Access", "Files", "Source"]
