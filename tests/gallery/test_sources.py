import asyncio
import random
import stat
import tempfile
from base64 import b64encode
from io import BytesIO
from zipfile import ZipFile, ZipInfo

import pytest

from flowmill.access import network
from flowmill.core.problem import FlowmillError, Invalid, TooLarge
from flowmill.gallery import archive
from flowmill.gallery import git as fetching
from tests.support.folders import connector, index, manifest, workflow, write
from tests.support.kits import SCRIPT, calling, committed, git, git_server, kit, zipped

KIT = kit({"flows/a.yml": workflow("a"), "tool.yml": connector("tool", "tool.py"), "tool.py": SCRIPT})
TOKEN = "token-0123456789"


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    """Whatever happens, no temporary file is left behind."""
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert list(folder.iterdir()) == []


async def refusal(mill, source, **options):
    with pytest.raises(FlowmillError) as caught:
        await mill.install(source, **options)
    assert await mill.store.definitions.version() == 0
    return caught.value


def names(installed):
    return [saved.name for saved in installed.definitions]


@pytest.mark.parametrize(
    "files",
    [
        KIT,
        {f"kit/{name}": text for name, text in KIT.items()} | {"__MACOSX/kit/._a.yml": b"\0", ".DS_Store": b"\0"},
        {"kit\\": ""} | {"kit\\" + name.replace("/", "\\"): text for name, text in KIT.items()},
        {f"./{name}": "\ufeff" + text.replace("\n", "\r\n") for name, text in KIT.items()},
        {f"repo-main/templates/kit/{name}": text for name, text in KIT.items()} | {"README.md": ""},
    ],
    ids=["flat", "macos", "windows", "bom", "nested"],
)
async def test_a_zip_installs_as_people_make_it(mill, tmp_path, files):
    assert names(await mill.install(zipped(files))) == ["a", "tool"]
    assert names(await mill.install(write(tmp_path, {"k.ZIP": zipped(files)}) / "k.ZIP")) == ["a", "tool"]
    assert (await mill.store.definitions.get("connector", "tool")).attachment == SCRIPT


@pytest.mark.parametrize("name", ["../out.yml", "a/../../out.yml", "..\\out.yml", "{tmp}/out.yml", "C:\\out.yml"])
async def test_a_zip_cannot_write_outside_itself(mill, tmp_path, name):
    assert (await refusal(mill, zipped(KIT | {name.format(tmp=tmp_path): "x"}))).code == "path-out-of-bounds"
    assert list(tmp_path.iterdir()) == []


async def test_a_zip_cannot_read_outside_itself(mill, tmp_path, scratch):
    outside = write(tmp_path, {"w.yml": workflow("outside")}) / "w.yml"
    link = ZipInfo("link.yml")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    listed = manifest("link.yml", outside, f"../../../{tmp_path.name}/w.yml")

    error = await refusal(mill, zipped({"_install.yml": listed, link: str(outside)}))

    assert [problem.code for problem in error.problems] == ["file-not-found", *["path-out-of-bounds"] * 2]
    assert str(scratch) not in str(error)


@pytest.mark.parametrize(
    ("limit", "value", "files"),
    [
        ("MAX_MEGABYTES", 1, {"noise": random.Random(0).randbytes(2**20 + 1)}),
        ("MAX_UNPACKED_MEGABYTES", 1, {"zeros": bytes(2**20 + 1)}),
        ("MAX_ENTRIES", 10, dict.fromkeys("abcdefghijk", "")),
        ("MAX_ENTRIES", 10, {"a/b/c/d/e/f/g/h/i": ""}),
    ],
)
async def test_a_zip_past_a_limit_is_refused(mill, monkeypatch, limit, value, files):
    monkeypatch.setattr(archive, limit, value)
    assert isinstance(await refusal(mill, zipped(KIT | files)), TooLarge)


async def test_a_zip_that_understates_its_size_is_refused(mill):
    size = (2**20).to_bytes(4, "little")
    lying = zipped(KIT | {"zeros": bytes(2**20)}).replace(size, (10).to_bytes(4, "little"))
    assert (await refusal(mill, lying)).code == "bad-archive"


def test_a_damaged_zip_is_refused_in_our_words(tmp_path):
    sound, chance, refused = zipped(KIT), random.Random(1), 0
    for number in range(300):
        damaged = bytearray(sound)
        for _ in range(3):
            damaged[chance.randrange(len(sound))] = chance.randrange(256)
        try:
            archive.unpack(bytes(damaged), tmp_path / str(number))
        except FlowmillError:
            refused += 1
    assert refused > 100


async def test_problems_name_files_by_their_path_in_the_zip(mill, scratch):
    files = kit({"flows/a.yml": "workflow: [", "data/i.yml": index("x.txt"), "data/x.txt": b"\xff"}, under="kit/")
    error = await refusal(mill, zipped(files))

    assert isinstance(error, Invalid)
    assert [problem.at.file for problem in error.problems] == ["flows/a.yml", "data/x.txt"]
    gallery = zipped(kit({}, under="a/") | kit({}, under="b/"))
    assert str(scratch) not in f"{await refusal(mill, gallery)} {await refusal(mill, gallery, template='c')}"


async def test_a_repository_installs_by_branch_or_tag_and_upgrades_from_it(mill, templates, tmp_path):
    url = committed(write(tmp_path / "kit", KIT | {".gitattributes": "tool.py export-ignore"}))
    git(tmp_path / "kit", "tag", "v1")
    committed(write(tmp_path / "kit", {"flows/a.yml": workflow("a", 2)}))

    await mill.install(url, branch="v1")
    await templates.upgrade("kit")
    assert (await mill.run("a")).outputs["answer"] == 1
    await templates.upgrade("kit", branch="main")
    assert (await mill.run("a")).outputs["answer"] == 2
    [record] = await templates.list()
    assert (record["source"], record["branch"], len(record["commit"])) == (url, "main", 40)


async def test_a_link_in_a_repository_is_not_followed(mill, tmp_path):
    write(tmp_path, {"w.yml": workflow("outside"), "kit/_install.yml": manifest("link.yml")})
    (tmp_path / "kit/link.yml").symlink_to(tmp_path / "w.yml")
    assert (await refusal(mill, committed(tmp_path / "kit"))).code == "file-not-found"


async def test_an_address_or_branch_is_never_an_option_or_a_command(mill, tmp_path):
    url, mark = committed(write(tmp_path / "kit", KIT)), tmp_path / "ran"

    assert (await refusal(mill, f"ext::touch {mark}")).code == "bad-git-url"
    assert (await refusal(mill, f"--upload-pack=touch {mark}")).code == "source-not-found"
    assert (await refusal(mill, url, branch=f"--upload-pack=touch {mark}")).code == "bad-branch"
    assert (await refusal(mill, url, branch="absent")).code == "branch-not-found"
    assert not mark.exists()


@pytest.mark.parametrize("in_url", [False, True])
async def test_a_token_reaches_the_host_and_nothing_else(mill, tmp_path, monkeypatch, in_url):
    committed(write(tmp_path / "kit", KIT))
    commands, start = [], asyncio.create_subprocess_exec
    monkeypatch.setattr(asyncio, "create_subprocess_exec", lambda *a, **k: commands.append(a) or start(*a, **k))
    encoded = b64encode(f"x-access-token:{TOKEN}".encode()).decode()
    with git_server(tmp_path, f"Basic {encoded}") as server:
        url = f"{server.url}/kit"
        assert (await refusal(mill, url)).code == "git-denied"
        assert (await refusal(mill, url, token="wrong")).code == "git-denied"
        await (mill.install(url.replace("//", f"//{TOKEN}@")) if in_url else mill.install(url, token=TOKEN))

    kept = str(commands).encode() + b"".join(f.read_bytes() for f in mill.settings.home.rglob("*") if f.is_file())
    assert url.encode() in kept and TOKEN.encode() not in kept and encoded.encode() not in kept


async def test_git_goes_only_where_the_address_guard_allows(mill, tmp_path, monkeypatch):
    committed(write(tmp_path / "kit", KIT))
    with git_server(tmp_path) as server:
        assert (await refusal(mill, f"{server.url}/moved/kit")).code == "git-redirected"
        monkeypatch.setattr(network, "_is_refused", lambda host: host == "127.0.0.1")
        for url in (server.url, server.url.replace("127.0.0.1", "localhost")):
            assert (await refusal(mill, f"{url}/kit")).code == "address-refused"
    assert len(server.paths) == 1


async def test_a_repository_past_a_limit_is_refused(mill, tmp_path, monkeypatch):
    url = committed(write(tmp_path / "kit", KIT | {"noise": random.Random(0).randbytes(2**21)}))
    monkeypatch.setattr(archive, "MAX_MEGABYTES", 1)
    assert (await refusal(mill, url)).code == "archive-too-large"
    monkeypatch.setattr(fetching, "TIMEOUT", 0.001)
    assert (await refusal(mill, url)).code == "git-timeout"


GALLERY = {
    **kit({"w.yml": calling("w", "tool")}, "1.10", under="bots/one/"),
    **kit({"tool.yml": connector("tool", "tool.py"), "tool.py": SCRIPT}, under="connectors/tool/"),
    **kit({"tool.yml": connector("tool", "tool.py"), "tool.py": SCRIPT + "# old\n"}, under="bots/two/"),
}


async def test_a_gallery_lists_what_it_offers_and_what_is_installed(templates, tmp_path):
    source = str(write(tmp_path, GALLERY | {"bots/broken/_install.yml": "["}))
    await templates.install(f"{source}/bots/one")

    broken, one, two, _ = await templates.offers(source)

    assert broken["problems"][0]["file"] == "bots/broken/_install.yml"
    assert (one["path"], one["title"], one["installed_version"]) == ("bots/one", "Kit", "1.10")
    assert (one["datasets"], two["installed_as"]) == ([{"type": "workflow", "path": "w.yml"}], None)


@pytest.mark.parametrize("how", ["folder", "gallery", "zip"])
async def test_an_unlisted_connector_is_brought_from_the_same_gallery(mill, tmp_path, how):
    source = {"folder": tmp_path / "bots/one", "gallery": write(tmp_path, GALLERY), "zip": zipped(GALLERY)}[how]
    installed = await mill.install(source, template=None if how == "folder" else "one")

    assert (installed.brought, installed.host_code, installed.warnings) == ([("connector", "tool")], ["tool"], [])
    assert (await mill.store.definitions.get("connector", "tool")).attachment == SCRIPT


async def test_nothing_is_brought_when_the_gallery_is_in_two_minds(mill):
    files = {name.replace("connectors/tool", "bots/three"): text for name, text in GALLERY.items()}
    installed = await mill.install(zipped(files), template="bots/one")
    assert (installed.brought, installed.warnings[0].code) == ([], "ambiguous-reference")


def test_names_in_a_zip_are_utf8_whether_or_not_it_says_so(tmp_path):
    with ZipFile(file := BytesIO(), "w") as packed:
        packed.writestr("caf12.md", "text")
    archive.unpack(file.getvalue().replace(b"caf12", "café".encode()), tmp_path)
    assert (tmp_path / "café.md").read_text() == "text"
    with pytest.raises(FlowmillError, match="is not UTF-8"):
        archive.unpack(file.getvalue().replace(b"caf12", "cafés".encode("cp437")), tmp_path)
