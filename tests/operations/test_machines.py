"""What differs between a cluster's machines is either harmless or named."""

import asyncio
import socket

from flowmill import Flowmill
from flowmill.app.doctor import examine
from flowmill.app.service_checks import examine_services
from flowmill.app.settings import load_settings
from tests.support.cluster import cluster_environ, worker
from tests.support.run_bucket import bucket_environ

FLOW = "id: f\nnamespace: shop\ntasks:\n- {id: t, type: io.kestra.plugin.core.log.Log, message: %s}"


async def test_servers_with_different_files_do_not_answer_each_others_changes(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    for folder in (old, new):
        folder.mkdir()
        (folder / "flow.yml").write_text(FLOW % folder.name)
    with cluster_environ() as environ:
        async with Flowmill(old / ".flowmill", old, environ) as one, Flowmill(new / ".flowmill", new, environ) as two:
            for mill in (one, two) * 3:
                assert not await mill.sync()
            assert [each.revision for each in await one.store.definitions.revisions("flow", "shop/f")] == [1, 2]


async def test_doctor_has_a_line_for_each_service_and_shows_no_password(tmp_path):
    with cluster_environ() as environ, bucket_environ() as bucket:
        async with worker(tmp_path, environ) as mill:
            while not await mill.cluster.temporal.pollers("default"):
                await asyncio.sleep(0.1)
            sound = await examine_services(load_settings(tmp_path, None, environ | bucket))
            other = await examine_services(load_settings(tmp_path, None, environ | {"FLOWMILL_VAULT_KEY": "k" * 40}))
            hasty = await examine_services(load_settings(tmp_path, None, environ | {"FLOWMILL_WORKER_TIMEOUT": "5"}))
            assert environ["FLOWMILL_STORE"] not in str(await examine(mill, tmp_path))

    assert [check["status"] for check in hasty if check["name"] == "transactions"] == ["warning"]
    assert [check["name"] for check in sound if check["status"] == "ok"] == ["mongodb", "qdrant", "bucket"]
    assert "1 worker on the default queue, 0 servers" in sound[1]["detail"]
    assert [(check["name"], check["status"]) for check in (other[1], other[-1])] == [
        ("vault key", "error"),
        ("bucket", "warning"),
    ]


async def test_doctor_names_every_service_that_is_down(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        store = f"mongodb://me:hunter2@{address}/db?serverSelectionTimeoutMS=200"
        wrong = {"store": store, "temporal": address, "vectors": f"http://{address}", "files": "a/folder"}
        checks = await examine_services(load_settings(tmp_path, None, {}, **wrong))

    assert [(check["name"], check["status"]) for check in checks] == [
        (name, "error") for name in ("mongodb", "temporal", "qdrant", "bucket")
    ]
    assert all(check["fix"] for check in checks) and "hunter2" not in str(checks)
