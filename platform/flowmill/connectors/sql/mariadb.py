"""Another name for `mysql`."""

from flowmill.connectors.sql.mysql import database

__all__ = ["database"]
