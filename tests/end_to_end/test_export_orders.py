"""The `export-orders` example, in a server process, from a real database to a real SFTP server."""

import asyncio
import csv
import re
import sqlite3
from contextlib import asynccontextmanager, closing

import asyncssh
import httpx

from tests.support.api import Api, Reply
from tests.support.file_servers import USER, sftp_server
from tests.support.needs import shared
from tests.support.server import ADMIN_KEY, bearer, serve_command


def example():
    blocks = re.findall(r"```yaml\n(.*?)```", shared("spec/workflow-extensions.md").read_text(), re.DOTALL)
    return next(block for block in blocks if "name: export-orders" in block)


def add_orders(project, *ids):
    with closing(sqlite3.connect(project / "shop.db")) as shop, shop:
        shop.execute("create table if not exists orders (id integer primary key, usd real)")
        shop.executemany("insert into orders values (?, ?)", [(id, 10.0 * id) for id in ids])


def exported(folder):
    """Every file there, temporary ones too, as (id, eur) pairs."""
    rows = {path.name: csv.DictReader(path.read_text("utf-8-sig").splitlines()) for path in folder.iterdir()}
    return {name: [(int(row["id"]), float(row["eur"])) for row in file] for name, file in rows.items()}


class Mill:
    def __init__(self, http):
        self.http = http

    async def ask(self, method, path, **body):
        answer = await self.http.request(method, f"/api{path}", json=body or None)
        return answer.raise_for_status().json()

    async def awaiting_approval(self):
        run = (await self.ask("POST", "/runs", name="export-orders", wait=False))["id"]
        while not await self.ask("GET", f"/runs/{run}/waits"):
            assert (await self.ask("GET", f"/runs/{run}"))["state"] not in ("success", "failed")
            await asyncio.sleep(0.05)
        return run

    async def answer(self, run, *, ok):
        await self.ask("POST", f"/runs/{run}/answer", answer={"ok": ok})
        return await self.ask("GET", f"/runs/{run}/result")

    async def mark(self):
        return (await self.ask("GET", "/keep/export-orders"))["mark"]


@asynccontextmanager
async def killed_at_the_end(project):
    with serve_command(project, {"FLOWMILL_SECRET_SFTP_PASSWORD": USER["password"]}) as server:
        async with httpx.AsyncClient(
            base_url=server.url, headers=bearer(ADMIN_KEY), timeout=30, trust_env=False
        ) as http:
            yield Mill(http)


async def test_it_outlives_a_kill_during_approval_and_its_mark_moves_only_on_success(tmp_path):
    project, disk = tmp_path / "project", {"is_full": False}
    project.mkdir()
    add_orders(project, 1, 2)

    def write(service, file, offset, data):
        written = asyncssh.SFTPServer.write(service, file, offset, data[:5] if disk["is_full"] else data)
        if disk["is_full"]:
            raise asyncssh.SFTPFailure("no space left")
        return written

    with Api() as api:
        api.on("GET /fx.xml", Reply("<fx><rate>0.5</rate></fx>"))
        async with sftp_server(tmp_path / "served", write=write) as sftp:
            text = example().replace("https://example.com", api.url).replace("sftp://example.com", sftp.root[:-1])
            (project / "export-orders.yml").write_text(text)

            async with killed_at_the_end(project) as mill:
                run = await mill.awaiting_approval()
            add_orders(project, 3)  # too late for the run that waits

            async with killed_at_the_end(project) as mill:
                assert (await mill.mark(), exported(sftp.folder)) == (0, {})
                assert (await mill.answer(run, ok=True))["state"] == "success"
                files = {"0.csv": [(1, 5.0), (2, 10.0)]}
                assert (await mill.mark(), exported(sftp.folder), len(api.requests)) == (2, files, 1)

                await mill.answer(await mill.awaiting_approval(), ok=False)
                assert (await mill.mark(), exported(sftp.folder)) == (2, files)

                (sftp.folder / "2.csv").write_text("id,eur\n9,9\n")
                disk["is_full"] = True
                failed = await mill.answer(await mill.awaiting_approval(), ok=True)
                assert (failed["state"], "no space left" in str(failed["error"])) == ("failed", True)
                assert (await mill.mark(), exported(sftp.folder)) == (2, files | {"2.csv": [(9, 9.0)]})

                disk["is_full"] = False
                assert (await mill.answer(await mill.awaiting_approval(), ok=True))["state"] == "success"
                assert (await mill.mark(), exported(sftp.folder)) == (3, files | {"2.csv": [(3, 15.0)]})

                assert (await mill.ask("POST", "/runs", name="export-orders"))["state"] == "success"
                assert (await mill.mark(), len(exported(sftp.folder))) == (3, 2)
