"""Queries and loads. Each kind of database is the module that is named as its URL's scheme."""

from flowmill.connectors.sql.address import is_table_url
from flowmill.connectors.sql.base import Batch, Mode, Query
from flowmill.connectors.sql.service import Sql

__all__ = ["Batch", "Mode", "Query", "Sql", "is_table_url"]
