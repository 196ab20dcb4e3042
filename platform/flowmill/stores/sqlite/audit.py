"""The audit log."""

from sqlite3 import Connection

from flowmill.core.codec import decode, encode
from flowmill.stores.audit import Deed, DeedFilter
from flowmill.stores.sqlite.database import Database
from flowmill.stores.write import Write

SCHEMA = [
    """CREATE TABLE audit (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, time REAL NOT NULL, user TEXT NOT NULL,
        token TEXT NOT NULL, action TEXT NOT NULL, subject TEXT NOT NULL, details BLOB NOT NULL, error TEXT NOT NULL)"""
]
NOTE = "INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET "
NOTE += "subject = excluded.subject, details = excluded.details, error = excluded.error"


class SqliteAudit:
    def __init__(self, database: Database) -> None:
        self._database = database

    def noting(self, deed: Deed) -> Write[None]:
        row = (*deed[:6], encode(deed.details), deed.error)

        def apply(db: Connection) -> None:
            db.execute(NOTE, row)

        return Write(apply)

    async def find(self, where: DeedFilter, limit: int) -> list[Deed]:
        given = {
            "user = ?": where.user,
            "instr(action, ?) = 1": where.action,
            "subject = ?": where.subject,
            "number < (SELECT number FROM audit WHERE id = ?)": where.before,
        }
        terms = {term: value for term, value in given.items() if value is not None}
        query = f"SELECT {', '.join(Deed._fields)} FROM audit WHERE {' AND '.join(terms) or 1} ORDER BY number DESC"
        rows = await self._database.read(lambda db: db.execute(f"{query} LIMIT ?", (*terms.values(), limit)).fetchall())
        return [Deed._make((*row[:6], decode(row[6]), row[7])) for row in rows]

    def expiring(self, before: float) -> Write[None]:
        def apply(db: Connection) -> None:
            first_kept = "SELECT number FROM audit WHERE time >= ? ORDER BY number LIMIT 1"
            db.execute(f"DELETE FROM audit WHERE number < coalesce(({first_kept}), {2**62})", (before,))

        return Write(apply, slow=True)
