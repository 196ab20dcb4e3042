import gzip
import io
import tarfile
import zipfile

import pytest

from flowmill import Flowmill
from flowmill.formats.flow.storage import locate
from tests.support.plugins import outputs_of, plugin, run_tasks

TEXT = plugin("core.storage.Write", "text", content="héllo")
URI = "{{ outputs.text.uri }}"


@pytest.mark.parametrize(("algorithm", "compression"), [("ZIP", None), ("ZIP", "GZIP"), ("TAR", None), ("TAR", "XZ")])
async def test_an_archive_is_one_that_other_programs_and_we_can_read(mill, algorithm, compression):
    kind = {"algorithm": algorithm, "compression": compression}
    done = await outputs_of(
        mill,
        TEXT,
        plugin("compress.ArchiveCompress", "pack", from_={"a/é.txt": URI, "b": URI}, **kind),
        plugin("compress.ArchiveDecompress", "unpack", from_="{{ outputs.pack.uri }}", **kind),
    )

    packed = locate(mill.settings.home, done["pack"]["uri"])
    if algorithm == "TAR":
        with tarfile.open(packed) as archive:
            assert archive.getnames() == ["a/é.txt", "b"]
    else:
        with (gzip.open if compression else open)(packed, "rb") as file:
            assert zipfile.ZipFile(file).namelist() == ["a/é.txt", "b"]
    unpacked = {name: locate(mill.settings.home, uri).read_text() for name, uri in done["unpack"]["files"].items()}
    assert unpacked == {"a/é.txt": "héllo", "b": "héllo"}


@pytest.mark.parametrize(("compression", "start"), [("GZIP", b"\x1f\x8b"), ("BZIP2", b"BZh"), ("XZ", b"\xfd7zXZ")])
async def test_a_file_is_packed_and_unpacked(mill, compression, start):
    done = await outputs_of(
        mill,
        TEXT,
        plugin("compress.FileCompress", "pack", from_=URI, compression=compression),
        plugin("compress.FileDecompress", "unpack", from_="{{ outputs.pack.uri }}", compression=compression),
    )

    assert locate(mill.settings.home, done["pack"]["uri"]).read_bytes().startswith(start)
    assert locate(mill.settings.home, done["unpack"]["uri"]).read_text() == "héllo"


@pytest.mark.parametrize(
    ("kind", "given", "code"),
    [
        ("FileDecompress", {"compression": "GZIP"}, "damaged-file"),
        ("ArchiveDecompress", {"algorithm": "TAR", "compression": "BZIP2"}, "damaged-file"),
        ("ArchiveCompress", {"algorithm": "ZIP", "from_": {"../a": URI}}, "bad-value"),
    ],
)
async def test_bad_input_is_named(mill, kind, given, code):
    run = await run_tasks(mill, TEXT, plugin(f"compress.{kind}", "it", **{"from_": URI} | given))
    assert code in str(run.error)


@pytest.mark.filterwarnings("ignore:Duplicate name")
async def test_a_zip_loses_no_file_quietly(tmp_path):
    for name, members in {"twice.zip": ["a", "a"], "hidden.zip": ["a", ".env"]}.items():
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for member in members:
                archive.writestr(member, "x")

    async with Flowmill(home=tmp_path / "home", project=tmp_path, environ={}) as mill:
        unpack = plugin("compress.ArchiveDecompress", "it", algorithm="ZIP", from_="{{ inputs.file }}")
        assert [*(await outputs_of(mill, unpack, file="hidden.zip"))["it"]["files"]] == ["a", ".env"]
        assert "bad-name" in str((await run_tasks(mill, unpack, file="twice.zip")).error)


async def test_links_are_left_out_and_too_much_is_refused(tmp_path):
    link = tarfile.TarInfo("link")
    link.type, link.linkname = tarfile.SYMTYPE, "../elsewhere"
    with tarfile.open(tmp_path / "links.tar", "w") as archive:
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("./empty"), io.BytesIO())
    (tmp_path / "large.gz").write_bytes(gzip.compress(bytes(3 * 2**20)))

    async with Flowmill(home=tmp_path / "home", project=tmp_path, environ={"FLOWMILL_MAX_DOWNLOAD_MB": "1"}) as mill:
        given = {"from_": "{{ inputs.file }}"}
        unpack = plugin("compress.ArchiveDecompress", "it", algorithm="TAR", **given)
        assert [*(await outputs_of(mill, unpack, file="links.tar"))["it"]["files"]] == ["empty"]
        unpack = plugin("compress.FileDecompress", "it", compression="GZIP", **given)
        assert "result-too-large" in str((await run_tasks(mill, unpack, file="large.gz")).error)


async def test_a_tar_is_counted_by_its_files_and_before_any_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr("flowmill.formats.flow.tasks.archives.MOST_FILES", 2)
    (folder := tarfile.TarInfo("folder")).type = tarfile.DIRTYPE
    for names in ("xyz", "xy"):
        with tarfile.open(tmp_path / f"{names}.tgz", "w:gz") as archive:
            for member in (folder, *(tarfile.TarInfo(f"{name}.txt") for name in names)):
                archive.addfile(member)
    unpack = plugin("compress.ArchiveDecompress", "it", algorithm="TAR", from_="{{ inputs.file }}")

    async with Flowmill(home=tmp_path / "home", project=tmp_path, environ={}) as mill:
        assert "over 2 files" in str((await run_tasks(mill, unpack, file="xyz.tgz")).error)
        assert not [*(tmp_path / "home").rglob("*x.txt")]
        assert [*(await outputs_of(mill, unpack, file="xy.tgz"))["it"]["files"]] == ["x.txt", "y.txt"]
