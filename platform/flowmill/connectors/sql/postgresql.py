"""PostgreSQL."""

from typing import ClassVar

from flowmill.connectors.sql.connection import Connection
from flowmill.connectors.sql.remote import Remote, Server
from flowmill.core.extras import extra


class PostgresDatabase(Remote):
    kind: ClassVar = Connection
    port: ClassVar = 5432
    options: ClassVar = ("application_name", "options", "timezone", "channel_binding", "target_session_attrs")

    def connect(self, server: Server) -> Connection:
        with extra("postgres"):
            from flowmill.connectors.sql.postgresql_connection import Postgres

        return Postgres(server)


database = PostgresDatabase
