import os
from urllib.parse import urlsplit

import pytest

from flowmill.core.problem import FlowmillError
from tests.support.sql import on


@on("sqlite", "duckdb")
async def test_a_database_lies_in_the_project(db, tmp_path):
    (db.project / "link").symlink_to(tmp_path)

    for path in ("../x.db", f"{tmp_path}/x.db", "link/x.db", ".flowmill/flowmill.db", ".hidden.db", "a.yml"):
        with pytest.raises(FlowmillError, match="file-not-readable"):
            await db("create table a (id integer)", url=f"{db.kind}:{path}")
    with pytest.raises(FlowmillError, match="file-not-found"):
        await db("select 1", url=f"{db.kind}:typo.db")

    assert sorted(os.listdir(tmp_path)) == ["project"]


@on("sqlite")
async def test_sqlite_reaches_no_other_file(db, tmp_path):
    out = tmp_path / "out.db"

    for text in ("attach :p as o", f"attach '{out}' as o", "vacuum into :p", "select load_extension(:p)"):
        with pytest.raises(FlowmillError, match="sql-refused"):
            await db(text, p=str(out))

    assert await db("vacuum") == []
    assert not out.exists()


@on("duckdb")
async def test_duckdb_reaches_no_other_file(db, tmp_path):
    secret = tmp_path / "secret.csv"
    for file in (secret, db.project / ".env"):
        file.write_text("a\n1\n")

    for text in (
        f"from read_csv('{secret}')",
        f"from read_csv('' || '{secret}')",
        f"from query('from read_text(''{secret}'')')",
        f"from glob('{tmp_path}/*')",
        "from read_text('.env')",
        f"copy (select 1) to '{db.project}/new.yml'",
        f"attach '{tmp_path}/other.db'",
        f"export database '{tmp_path}/dump'",
        "from 'http://127.0.0.1:1/a.csv'",
        "set enable_external_access = true",
        f"load '{tmp_path}/a.duckdb_extension'",
    ):
        with pytest.raises(FlowmillError):
            await db(text)

    assert sorted(os.listdir(tmp_path)) == ["project", "secret.csv"]
    assert not (db.project / "new.yml").exists()


@on("duckdb")
async def test_duckdb_reads_the_files_of_the_project(db):
    for number in (1, 2):
        (db.project / f"part's {number}.csv").write_text(f"n\n{number}\n")

    for source in ("'part*.csv'", "read_csv(:glob)", "read_csv(['part''s 1.csv', :two], header = true)", ":glob"):
        assert await db.column(f"select sum(n) from {source}", glob="*.csv", two="part's 2.csv") == [3]
    assert await db.column("select trim(both 'x' from 'xax') where 'a' is distinct from 'b'") == ["a"]


async def test_options_name_no_file_or_host(db):
    for name in ("host", "hostaddr", "passfile", "local_infile", "read_default_file", "enable_external_access"):
        with pytest.raises(FlowmillError, match="bad-option"):
            await db("select 1", options={name: "1"})


@on("postgresql", "mysql")
async def test_the_address_guard_holds(db, monkeypatch):
    await db.sql.close()
    monkeypatch.setattr("flowmill.connectors.sql.pool.Lease.call", None)  # so that nothing could connect
    monkeypatch.setattr("flowmill.access.network._is_refused", lambda host: True)

    with pytest.raises(FlowmillError, match="address-refused"):
        await db("select 1")


@on("postgresql", "mysql")
async def test_a_kept_connection_needs_no_look_up_of_its_host(db, monkeypatch):
    await db("select 1")
    monkeypatch.setattr("flowmill.access.network.Network.resolve", None)

    assert await db.column("select 2") == [2]


@on("mysql")
async def test_mysql_is_given_no_local_file(db):
    (file := db.project / "a.csv").write_text("1\n")
    await db("create table {t} (id integer)")

    with pytest.raises(FlowmillError, match="sql-failed"):
        await db("load data local infile :file into table {t}", file=str(file))


@on("postgresql")
async def test_the_operators_own_login_and_settings_are_not_used(db, tmp_path, monkeypatch):
    url = urlsplit(db.url)
    (passfile := tmp_path / ".pgpass").write_text(f"*:*:*:*:{url.password}\n")
    passfile.chmod(0o600)
    variables = {"HOME": tmp_path, "PGPASSFILE": passfile, "PGPASSWORD": url.password, "PGTZ": "Asia/Tokyo"}
    for name, value in (variables | {"PGOPTIONS": "-c work_mem=77MB", "PGSSLMODE": "require"}).items():
        monkeypatch.setenv(name, str(value))

    with pytest.raises(FlowmillError, match="no password"):
        await db("select 1", url=db.url.replace(f":{url.password}@", "@"))
    [row] = await db(
        "select current_setting('work_mem') a, current_setting('timezone') b", options={"sslmode": "disable"}
    )
    assert row == {"a": "4MB", "b": "UTC"}


@on("postgresql", "mysql")
async def test_a_wrong_password_is_not_shown(db):
    with pytest.raises(FlowmillError, match="database-login") as caught:
        await db("select 1", options={"password": "not-this-one"})

    assert "not-this-one" not in str(caught.value)
