"""Stored documents: search by filter or by meaning, and the writes that keep both right."""

from flowmill.documents.service import Documents
from flowmill.documents.texts import Embed
from flowmill.stores.documents import Collection, Document, Put

__all__ = ["Collection", "Document", "Documents", "Embed", "Put"]
