"""Five million rows of seven columns from PostgreSQL to one Parquet file, on S3 and on disk, by one `sql` task.
The bare libraries are ADBC, pyarrow and obstore. Times are of the whole process, and memory is its peak resident size,
beside that for a fifth of the rows. It runs only when named, after `eval "$(.ci/services up postgres s3)"`.
"""

import json
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from benchmarks.harness import FLOWMILL, Bench, expect, service, started, workspace
from benchmarks.report import Goal, Row

BARE = "ADBC"
ROWS = 5_000_000
TABLE = """
    create unlogged table {} as
    select i::bigint as id, (i::bigint * 7919 % 100003)::int as customer, md5(i::text) as reference,
        (array['new', 'paid', 'sent'])[i % 3 + 1] as status, (i::bigint * 31 % 99991)::float8 / 100 as amount,
        timestamptz '2024-01-01' + i * interval '1 second' as placed, nullif(i % 5, 0) > 2 as gift
    from generate_series(1, {}) i
"""


def measure(bench: Bench) -> Iterator[Row]:
    rows = bench.size(ROWS)
    with _table(rows) as (url, table), _bucket() as (client, bucket, variables):

        def once(name: str, to: str, count: int = rows) -> dict[str, float]:
            import pyarrow as pa
            import pyarrow.parquet as pq

            query = f"select * from {table} where id <= {count}"
            with workspace() as folder:
                step = {"type": "sql", "name": "export", "config": {"url": url, "query": query, "to": to}}
                flow = {"name": "export", "title": "Export", "outputs": {"workflow-status": "'executed'"}}
                (folder / "export.yml").write_text(json.dumps({"workflow": flow | {"tasks": [step]}}))
                ours = [sys.executable, "-m", "flowmill", "run", "export.yml"]
                command = ours if name == FLOWMILL else bench.command(name, url, query, to)
                with started([sys.executable, "-m", "benchmarks.timed", *command], folder, **variables) as process:
                    if (timed := process.result())["status"]:
                        raise process.failure("failed")
                file = folder / to
                if to.startswith("s3://"):
                    file = pa.BufferReader(client.get_object(Bucket=bucket, Key="orders.parquet")["Body"].read())
                ids = pq.read_table(file, columns=["id"])["id"].to_numpy()
            expect(name, "rows", (len(ids), int(ids.sum())), (count, count * (count + 1) // 2))
            return dict(timed)

        for place, to in (("disk", "orders.parquet"), ("S3", f"s3://{bucket}/orders.parquet")):
            turns = bench.turns(lambda name, to=to: once(name, to), (BARE,))
            times, memory = ({n: [t[key] for t in own] for n, own in turns.items()} for key in ("seconds", "megabytes"))
            fewer = f"at {rows // 5:,} rows"
            memory[fewer] = [once(FLOWMILL, to, rows // 5)["megabytes"]]
            title = f"{rows:,} rows from PostgreSQL to Parquet on {place}"
            yield Row(title, "s", times, [Goal((BARE,), target=2)], lower_is_better=True)
            yield Row(f"{title}, peak memory", "MB", memory, [Goal((fewer,), target=1.3)], lower_is_better=True)


@contextmanager
def _table(rows: int) -> Iterator[tuple[str, str]]:
    import psycopg

    url, name = service("postgres").geturl(), f"orders_{uuid.uuid4().hex[:12]}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(TABLE.format(name, rows))
        try:
            connection.execute(f"vacuum analyze {name}")  # or the first to read it would pay for that
            yield url, name
        finally:
            connection.execute(f"drop table {name}")


@contextmanager
def _bucket() -> Iterator[tuple[Any, str, dict[str, str]]]:
    from botocore.session import Session

    address, name = service("s3"), f"export-{uuid.uuid4().hex[:12]}"
    endpoint, key, secret = f"http://{address.hostname}:{address.port}", str(address.username), str(address.password)
    client = Session().create_client(
        "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id=key, aws_secret_access_key=secret
    )
    client.create_bucket(Bucket=name)
    variables = {"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret}
    try:
        yield client, name, variables | {"AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
    finally:
        client.delete_object(Bucket=name, Key="orders.parquet")
        client.delete_bucket(Bucket=name)
