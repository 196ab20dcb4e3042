import pytest

from flowmill.core.problem import FlowmillError, NotFound
from flowmill.files.local import uploads_folder


def put(path, data=b"x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


async def test_a_relative_path_is_a_project_file(user_with):
    user = user_with()
    await user.write("out/rows.jsonl", b"x")

    assert [source.url for source in await user.list("out")] == [str(user.project / "out/rows.jsonl")]
    with pytest.raises(NotFound, match=r"write 'rows\.jsonl'"):
        await user.list("out/row.jsonl")


@pytest.mark.parametrize(
    "pattern", ["../private/a", "../private/none", "../private/*", "../*/a", ".env", "state/key", "state/", "link"]
)
async def test_nothing_else_on_the_machine_is_read(user_with, tmp_path, pattern):
    user = user_with()
    (user.project / "link").symlink_to(put(tmp_path / "private/a"))
    put(user.project / ".env"), put(user.project / "state/key")

    with pytest.raises(FlowmillError, match="file-not-readable"):
        await user.list(pattern)
    assert not await user.files.exists(pattern, user.access)


async def test_a_listing_stays_in_bounds_and_gives_each_file_once(user_with, tmp_path):
    user = user_with()
    rows = put(user.project / "in/rows")
    put(user.project / "state/key"), put(user.project / ".env")
    (user.project / "in/again").symlink_to(rows)
    (user.project / "in/loop").symlink_to(user.project)
    assert [source.url for source in await user.list("**")] == [str(rows)]

    (user.project / "in/out").symlink_to(put(tmp_path / "private"))
    with pytest.raises(FlowmillError, match="in/out is a link"):
        await user.list("in")


@pytest.mark.parametrize("name", ["../a", ".env", ".git/hooks/x", "state/a", "flowmill.yml", "c/new.PY", "link"])
@pytest.mark.parametrize("project_is_granted", [False, True])
async def test_code_state_and_other_folders_are_not_written(user_with, tmp_path, name, project_is_granted):
    user = user_with(granted=[tmp_path / "project"] * project_is_granted)
    (user.project / "link").symlink_to(user.project / "workflow.yaml")

    for attempt in (user.check_writable(name), user.write(name, b"x")):
        with pytest.raises(FlowmillError, match="file-not-writable"):
            await attempt
    assert not (user.project / name).exists()


async def test_a_run_has_its_own_folder_and_reads_uploads_by_name(user_with):
    user = user_with()
    folder, uploads = user.access.caller.folder(), uploads_folder(user.settings.home)
    upload = put(uploads / "unguessable/rows.csv", b"sent")
    await user.write(folder / "made.yml", b"made")

    assert (await user.read("made.yml"), await user.read(upload)) == (b"made", b"sent")
    for attempt in (user.list(uploads), user.list(uploads / "*/*"), user.list(folder.parent), user.write(upload, b"")):
        with pytest.raises(FlowmillError, match=r"file-not-(read|writ)able"):
            await attempt


async def test_a_grant_opens_what_it_names_and_no_more(user_with, tmp_path):
    for name in ("file", "folder/a", "folder/.env", "glob/a.csv", "glob/b.txt", "sibling"):
        put(tmp_path / name, name.encode())
    user = user_with(granted=[tmp_path / name for name in ("file", "folder", "glob/*.csv", "new/")])
    await user.write(tmp_path / "new/out.jsonl", b"x")

    found = [await user.read(tmp_path / name) for name in ("file", "folder", "glob/*.csv", "new")]
    assert found == [b"file", b"folder/a", b"glob/a.csv", b"x"]
    for name in ("sibling", "folder/.env", "glob/b.txt", "glob/*"):
        with pytest.raises(FlowmillError, match="file-not-readable"):
            await user.list(tmp_path / name)


async def test_a_private_file_stays_private_when_it_is_replaced(user_with):
    user = user_with()
    put(user.project / "out").chmod(0o600)
    await user.write("out", b"new")

    assert (user.project / "out").stat().st_mode & 0o777 == 0o600


async def test_a_file_in_the_way_is_found_before_writing(user_with):
    user = user_with()
    put(user.project / "out")

    with pytest.raises(FlowmillError, match="Not a directory"):
        await user.check_writable("out/rows.jsonl")
