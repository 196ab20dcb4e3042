from tests.support.definitions import task
from tests.support.file_servers import ftp_server
from tests.support.s3 import Bucket


def step(name, action, source, to=None, **config):
    config = {"action": action, "from": source, **config} | ({"to": to} if to else {})
    return task("file", name, config=config, outputs={"result": "$"})


async def test_files_go_from_disk_to_a_server_to_a_bucket_and_back(desk_with, tmp_path):
    s3 = Bucket()
    desk = await desk_with(s3.environ)
    desk.put("in/a.csv", "id\nx\n")
    desk.put("in/sub/b.csv", "id\ny\n")
    with ftp_server(tmp_path / "served") as server:
        run = await desk.run(
            step("up", "copy", "in/", f"{server.root}drop/"),
            step("more", "write", [{"id": "z"}], f"{server.root}drop/a.csv", mode="append"),
            step("over", "copy", f"{server.root}drop/**/*.csv", s3.url("lake/"), format="parquet"),
            step("pack", "copy", s3.url("lake"), s3.url("all.zip"), mode="create"),
            step("clear", "delete", s3.url("lake/**")),
            step("down", "copy", s3.url("all.zip"), "back/", compression="none"),
            step("look", "read", "back/"),
            context_variables={"/".join(server.root.split("/")[:3]): server.variables},
        )
    assert run.error is None
    assert desk.names("back") == ["a.parquet", "sub/b.parquet"]
    assert run.outputs["result"]["rows"] == [{"id": "x"}, {"id": "z"}, {"id": "y"}]
    assert len(s3.list()) == 1
