from base64 import b64encode

import pytest

from flowmill import Flowmill
from flowmill.core.problem import FlowmillError, NotFound

ENVIRON = {"FLOWMILL_SECRET_plain": "plainly", "SECRET_OLD": b64encode(b"decoded").decode(), "SECRET_RAW": "no base64!"}
FILES = {"a/q.sql": "parent", "a/lib/x.py": "x", "a.b/q.sql": "child", "a.b/.env": "hidden", "other/o.txt": "other"}


@pytest.fixture
async def mill(tmp_path):
    for name, text in FILES.items():
        (path := tmp_path / "_files" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (tmp_path / "_files/a.b/link.txt").symlink_to(tmp_path / "_files/other/o.txt")
    (tmp_path / "flowmill.yml").write_text(
        "namespaces: {a: {variables: {zone: eu, tier: 1}}, a.b: {variables: {tier: 2}}}"
    )
    async with Flowmill(project=tmp_path, environ=ENVIRON | {"HOME_TOWN": "x"}) as mill:
        yield mill


async def test_children_inherit_and_the_nearest_wins(mill):
    spaces = mill.services.namespaces
    assert (spaces.variables("a.b.c"), spaces.variables("ab")) == ({"zone": "eu", "tier": 2}, {})
    assert {name: path.read_text() for name, path in spaces.files("a.b").items()} == {"lib/x.py": "x", "q.sql": "child"}
    assert (spaces.file("a", "q.sql").read_text(), spaces.file("a.b", "/lib/x.py").read_text()) == ("parent", "x")
    assert (list(spaces.files("a.b", ["**.py"])), list(spaces.files("a.b", [], ["lib/**"]))) == (
        ["lib/x.py"],
        ["q.sql"],
    )


@pytest.mark.parametrize("path", ["../other/o.txt", "../../flowmill.yml", ".env", "link.txt", "lib"])
async def test_no_path_leads_out_of_a_namespace(mill, path):
    with pytest.raises(NotFound):
        mill.services.namespaces.file("a.b", path)


async def test_a_secret_comes_from_the_nearest_place(mill):
    secret = mill.services.namespaces.secret
    for name in ("KEY", "a.KEY", "a.b.KEY"):
        await mill.secrets.set(name, f"from {name}")
    assert [await secret(space, "KEY") for space in ("a.b.c", "a.x", "z")] == ["from a.b.KEY", "from a.KEY", "from KEY"]
    assert (await secret("a", "plain"), await secret("a", "old")) == ("plainly", "decoded")
    assert "decoded" not in mill.secrets.redactor.mask("it is decoded")
    for name, code in {"a.KEY": "unknown-secret", "HOME_TOWN": "unknown-secret", "raw": "bad-secret"}.items():
        with pytest.raises(FlowmillError, match=code):
            await secret("z", name)
