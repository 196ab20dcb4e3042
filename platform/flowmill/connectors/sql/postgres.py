"""Another name for `postgresql`."""

from flowmill.connectors.sql.postgresql import database

__all__ = ["database"]
