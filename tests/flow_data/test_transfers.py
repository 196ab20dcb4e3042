"""The types that move files to and from buckets and servers."""

import pytest
from aiohttp.test_utils import RawTestServer

from flowmill import Flowmill
from flowmill.core.problem import Invalid
from tests.support.cloud import Cloud
from tests.support.file_servers import USER, ftp_server, sftp_server
from tests.support.plugins import outputs_of, plugin, run_tasks
from tests.support.s3 import s3  # noqa: F401


@pytest.fixture
def on_s3(s3):  # noqa: F811
    keys = {"accessKeyId": s3.variables["access_key_id"], "secretKeyId": s3.variables["secret_access_key"]}
    return lambda kind, id, **more: plugin(f"aws.s3.{kind}", id, endpointOverride=s3.endpoint, **keys, **more)


async def test_a_listing_takes_a_prefix_and_filters(mill, s3, on_s3):  # noqa: F811
    s3.put_all(dict.fromkeys(["in/a.csv", "in/ab.txt", "in/a/c.csv", "in/b.csv", "inner.csv"], "xy"))
    cases = {
        "prefix": ({"prefix": "in/a"}, ["in/a.csv", "in/a/c.csv", "in/ab.txt"]),
        "flat": ({"prefix": "in/", "delimiter": "/", "regexp": r".*\.csv"}, ["in/a.csv", "in/b.csv"]),
        "page": ({"marker": "in/ab.txt", "maxKeys": 1}, ["in/b.csv"]),
        "star": ({"prefix": "in/*"}, []),
    }
    done = await outputs_of(mill, *(on_s3("List", id, bucket=s3.name, **given) for id, (given, _) in cases.items()))

    assert {id: [each["key"] for each in done[id]["objects"]] for id in cases} == {k: v[1] for k, v in cases.items()}
    assert all(each["lastModified"].year > 2020 for id in cases for each in done[id]["objects"])


async def test_objects_are_taken_moved_copied_and_deleted(mill, s3, on_s3):  # noqa: F811
    s3.put_all({"in/a.csv": "a", "in/b.csv": "bb", "old/1": "x", "old/2": "yy", "gone": "z"})
    other, uris = f"{s3.name}-b", "{{ outputs.take.outputFiles | values | toJson }}"
    done = await outputs_of(
        mill,
        on_s3("CreateBucket", "new", bucket=other),
        on_s3("CreateBucket", "again", bucket=other),
        on_s3("Downloads", "take", bucket=s3.name, prefix="in/", action="MOVE", moveTo={"key": "done"}),
        on_s3("Upload", "up", bucket=other, key="back", from_=uris),
        on_s3(
            "Copy",
            "move",
            from_={"bucket": other, "key": "back/b.csv"},
            to={"bucket": s3.name, "key": "b"},
            delete=True,
        ),
        on_s3("Copy", "still", from_={"bucket": s3.name, "key": "b"}, to={"key": "b"}, delete=True),
        on_s3("DeleteList", "clear", bucket=s3.name, prefix="old/"),
        on_s3("Delete", "one", bucket=s3.name, key="gone"),
        on_s3("Delete", "folder", bucket=s3.name, key="done"),
        on_s3("List", "left", bucket=other),
    )

    assert {key: s3.get(key) for key in s3.list()} == {"b": b"bb", "done/a.csv": b"a", "done/b.csv": b"bb"}
    assert [each["key"] for each in done["left"]["objects"]] == ["back/a.csv"]
    assert done["clear"] == {"count": 2, "size": 3}


async def test_no_move_writes_one_file_over_another(mill, s3, on_s3):  # noqa: F811
    s3.put_all({"in/1/a": "x", "in/2/a": "y"})
    run = await run_tasks(mill, on_s3("Downloads", "take", bucket=s3.name, action="MOVE", moveTo={"key": "done"}))

    assert "2 files would all become" in str(run.error)
    assert s3.list() == ["in/1/a", "in/2/a"]


async def test_a_mistyped_filter_is_refused_before_anything_is_deleted(mill):
    with pytest.raises(Invalid, match="prefix"):
        await run_tasks(mill, plugin("aws.s3.DeleteList", "clear", bucket="b", prefx="old/"))


async def test_the_gcs_types_against_a_stand_in(tmp_path):
    cloud, root = Cloud(), "gs://bucket"
    async with (
        RawTestServer(cloud) as server,
        Flowmill(home=tmp_path / "home", environ={"STORAGE_EMULATOR_HOST": str(server.make_url(""))}) as mill,
    ):
        done = await outputs_of(
            mill,
            plugin("core.storage.Write", "text", content="hello"),
            plugin("gcp.gcs.Upload", "up", from_="{{ outputs.text.uri }}", to=f"{root}/in/a"),
            plugin("gcp.gcs.Copy", "copy", from_="{{ outputs.up.uri }}", to=f"{root}/in/deep/b"),
            plugin("gcp.gcs.Downloads", "take", from_=f"{root}/in/", action="MOVE", moveDirectory=f"{root}/done"),
            plugin("gcp.gcs.List", "list", from_=root, listingType="RECURSIVE"),
            plugin("gcp.gcs.Download", "down", from_="{{ outputs.list.blobs[1].uri }}"),
            plugin("gcp.gcs.DeleteList", "clear", from_=f"{root}/done/"),
            plugin("gcp.gcs.Delete", "delete", uri=f"{root}/in/deep/b"),
            plugin("core.debug.Return", "read", format="{{ read(outputs.down.uri) }}"),
        )

    assert [each["name"] for each in done["list"]["blobs"]] == ["done/a", "in/deep/b"]
    assert (done["read"]["value"], cloud.files) == ("hello", {})


@pytest.fixture(params=["sftp", "ftp", "ftps"])
async def server(request, tmp_path):
    if request.param == "sftp":
        async with sftp_server(tmp_path / "served") as server:
            yield server
    else:
        with ftp_server(tmp_path / "served", tls=request.param == "ftps") as server:
            yield server


async def test_files_go_to_a_server_and_come_back(mill, server):
    scheme, host, port = server.root.replace("/", "").split(":")

    def step(kind, id, **more):
        return plugin(f"fs.{scheme}.{kind}", id, host=host, port=port, **server.variables, **more)

    done = await outputs_of(
        mill,
        plugin("core.storage.Write", "text", content="hello", extension="csv"),
        step("Upload", "up", from_="{{ outputs.text.uri }}", to="/in/a.txt"),
        step("Uploads", "ups", from_=["{{ outputs.text.uri }}"], to="in"),
        step("Move", "move", from_="in/a.txt", to="in/deep/"),
        step("List", "list", from_="in", recursive=True),
        step("Downloads", "take", from_="./in/", regExp=r".*\.csv", action="MOVE", moveDirectory="done"),
        step("Download", "down", from_="{{ outputs.list.files[0].path }}"),
        step("Delete", "delete", uri="in/deep/a.txt"),
        plugin(
            "core.debug.Return", "read", format="{{ read(outputs.down.to) }} {{ read(outputs.take.files[0].path) }}"
        ),
    )

    assert [each["path"] for each in done["list"]["files"]] == ["/in/deep/a.txt", "/in/text.csv"]
    assert all(each["updatedDate"].year > 2020 for each in done["list"]["files"])
    assert done["read"]["value"] == "hello hello"
    assert [str(path.relative_to(server.folder)) for path in server.folder.rglob("*.*")] == ["done/text.csv"]
    assert USER["password"] not in str(done)


async def test_a_file_that_cannot_be_cleared_does_not_lose_those_that_were(mill, tmp_path):
    import asyncssh

    def remove(service, path):
        if path.endswith(b"b"):
            raise asyncssh.SFTPPermissionDenied("no")
        asyncssh.SFTPServer.remove(service, path)

    async with sftp_server(tmp_path / "served", remove=remove) as server:
        for name in "ab":
            (server.folder / name).write_text(name)
        task = plugin(
            "fs.sftp.Downloads", "take", host="127.0.0.1", port=server.port, from_="/", action="DELETE", **USER
        )
        done = await outputs_of(mill, task)

    assert ([*done["take"]["outputFiles"]], [path.name for path in server.folder.iterdir()]) == (["a", "b"], ["b"])
