"""What is particular to SFTP and FTP."""

import asyncio
import socket
import time

import asyncssh
import pytest

from flowmill.core.problem import Denied, FlowmillError, Unavailable
from flowmill.files.remote import sftp
from tests.support.file_servers import USER, ftp_server, openssh, sftp_server


@pytest.fixture
def user_of(user_with, mill):
    return lambda server, **more: user_with(variables=server.variables | more, store=mill.store)


async def test_a_changed_host_key_gets_no_password_until_it_is_accepted(user_of, tmp_path):
    async with sftp_server(tmp_path / "served") as server:
        await user_of(server).write(server.root + "a", b"first")
    async with sftp_server(server.folder, server.port) as other:
        with pytest.raises(Denied, match="host-key-changed") as refusal:
            await user_of(other).read(other.root + "a")
        assert other.passwords == []
        assert f'host_key: "{other.fingerprint}"' in refusal.value.problem.fix
        assert await user_of(other, host_key=other.fingerprint).read(other.root + "a") == b"first"


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
async def test_any_of_a_servers_keys_may_be_given_whole_or_by_fingerprint(user_of, kind):
    with openssh() as server:
        line = (server.keys / f"{kind}.pub").read_text()
        for given in (f"example.com {line}", asyncssh.import_public_key(line).get_fingerprint()):
            assert await user_of(server, host_key=given).list(server.root) == []


async def test_a_wrong_host_key_is_refused_even_on_first_use(user_of):
    with openssh() as server:
        for given, code in ((f"SHA256:{'A' * 43}", "host-key-changed"), ("yes", "bad-credentials")):
            with pytest.raises(FlowmillError, match=code):
                await user_of(server, host_key=given).list(server.root)


async def test_a_key_may_have_a_passphrase_and_windows_line_ends(user_of):
    with openssh() as server:
        key = asyncssh.import_private_key(server.variables["private_key"])
        locked = key.export_private_key(passphrase="open", rounds=1, ignore_few_rounds=True).decode()
        user = user_of(server, private_key=locked.replace("\n", "\r\n"), passphrase="open")
        await user.write(f"{server.host}/~/{server.folder.name}/a", b"at home")

        assert (server.folder / "a").read_bytes() == b"at home"
        with pytest.raises(FlowmillError, match="bad-credentials"):
            await user_of(server, private_key=locked, passphrase="shut").list(server.root)


async def test_the_operators_own_keys_and_config_are_not_used(user_of, tmp_path, monkeypatch):
    with openssh() as server:
        (tmp_path / ".ssh").mkdir()
        (tmp_path / ".ssh/id_ed25519").write_text(server.variables["private_key"])
        (tmp_path / ".ssh/config").write_text(f"IdentityFile {server.keys}/user\n")
        monkeypatch.setenv("HOME", str(tmp_path))
        with pytest.raises(Denied, match="refused the sign-in"):
            await user_of(server, private_key=None, password="guess").list(server.root)


async def test_a_replaced_file_keeps_its_permissions_and_linked_folders_are_not_entered(user_of):
    with openssh() as server:
        (server.folder / "a").touch(0o600)
        (server.folder / "b").symlink_to("a")
        (server.folder / "loop").symlink_to(".")
        user = user_of(server)
        await user.write(server.root + "a", b"new")

        assert (server.folder / "a").stat().st_mode & 0o777 == 0o600
        assert [(each.url[-1], each.size) for each in await user.list(server.root)] == [("a", 3), ("b", 3)]


async def test_a_connection_is_reused_and_made_again_once_it_is_lost(user_of, tmp_path):
    async with sftp_server(tmp_path / "served") as server:
        user = user_of(server)
        for name in "abc":
            await user.write(server.root + name, b"x")
        assert len(server.passwords) == 1
        server.hang_up()
        assert await user.read(server.root + "a") == b"x"


@pytest.mark.parametrize(
    "wrong", [{"password": "hush"}, {"password": "hush\n"}, {"username": "a\nb"}, {"password": ""}]
)
async def test_a_wrong_sftp_sign_in_says_where_to_correct_it(user_of, tmp_path, wrong):
    async with sftp_server(tmp_path / "served") as server:
        with pytest.raises(FlowmillError, match=r"storage-denied|bad-credentials") as refusal:
            await user_of(server, **wrong).list(server.root)
    assert "hush" not in str(refusal.value)


async def test_a_server_that_renames_onto_no_file_still_has_it_replaced(user_of, tmp_path):
    def unsupported(*_):
        raise asyncssh.SFTPOpUnsupported("no")

    async with sftp_server(tmp_path / "served", posix_rename=unsupported) as server:
        for content in (b"older", b"newer"):
            await user_of(server).write(server.root + "a", content)
        assert {path.name: path.read_bytes() for path in server.folder.iterdir()} == {"a": b"newer"}


async def test_many_copies_within_one_server_share_a_few_connections(user_of, tmp_path):
    with ftp_server(tmp_path / "served") as server:
        (server.folder / "a").write_bytes(b"x")
        user = user_of(server)
        [source] = await user.list(server.root + "a")

        async def copy(number):
            with await user.files.open(source, user.access) as stream:
                await user.write(f"{server.root}new/{number}", lambda target: target.write(stream.read()))

        await asyncio.gather(*map(copy, range(20)))
        assert len(await user.list(server.root + "new")) == 20
        assert server.heard.count("PASS") <= 8


async def test_ftps_needs_a_trusted_certificate_for_the_name_and_never_goes_clear(user_of, tmp_path):
    with ftp_server(tmp_path / "secure", tls=True) as secure, ftp_server(tmp_path / "clear") as clear:
        for user, url, cause in (
            (user_of(secure, ca=None), secure.root, "bad-certificate"),
            (user_of(secure), secure.root.replace("localhost", "127.0.0.1"), "bad-certificate"),
            (user_of(clear), clear.root.replace("ftp:", "ftps:"), "does not offer TLS"),
        ):
            with pytest.raises(Denied, match=cause):
                await user.list(url)
        assert "USER" not in secure.heard + clear.heard


async def test_the_address_in_a_pasv_reply_is_ignored(user_of, tmp_path):
    with ftp_server(tmp_path / "served", masquerade_address="127.0.0.2") as server:
        await user_of(server).write(server.root + "a", b"x")
        assert "PASV" in server.heard
        assert (server.folder / "a").read_bytes() == b"x"


@pytest.mark.parametrize("path", ["a\r\nDELE b", "a\nb/c", "../b"])
async def test_a_path_stays_a_path(user_of, tmp_path, path):
    with ftp_server(tmp_path / "served") as server:
        with pytest.raises(FlowmillError, match="bad-key"):
            await user_of(server).write(server.root + path, b"x")
        assert server.heard == []


async def test_refusals_name_their_cause_and_no_password(user_of, tmp_path):
    with ftp_server(tmp_path / "served", rights="elr") as server:
        for more, cause in (
            ({}, "refused to write"),
            ({"password": "hush"}, "refused the sign-in"),
            ({"password": "hush\r\nNOOP"}, "line break"),
            ({"user": "etl"}, "unknown-variable"),
        ):
            with pytest.raises(FlowmillError, match=cause) as refusal:
                await user_of(server, **more).write(server.root + "a", b"x")
            assert "hush" not in str(refusal.value)


@pytest.mark.parametrize("scheme", ["sftp", "ftp", "ftps"])
async def test_the_address_guard_sees_what_a_name_leads_to(user_with, mill, monkeypatch, scheme):
    def refuse(*_):
        raise OSError("no connection is opened here")

    monkeypatch.setattr(socket, "create_connection", refuse)
    user = user_with(variables=USER, store=mill.store)
    for address, kind, code in (
        ("169.254.1.1", FlowmillError, "address-refused"),
        ("127.0.0.1", Unavailable, "nothing answers"),
    ):
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, ip=address, **__: [(2, 1, 6, "", (ip, 22))])
        with pytest.raises(kind, match=code):
            await user.list(f"{scheme}://files.test/")


async def test_the_first_connections_of_a_process_may_be_made_at_once(user_of, monkeypatch):
    def slowly(make=asyncio.new_event_loop):
        time.sleep(0.1)
        return make()

    sftp._started_loop.cache_clear()
    monkeypatch.setattr(asyncio, "new_event_loop", slowly)
    with openssh() as server:
        user = user_of(server, host_key=(server.keys / "ed25519.pub").read_text())
        await asyncio.gather(*(user.write(server.root + name, b"new") for name in "abcd"))

        assert sorted(path.name for path in server.folder.iterdir()) == list("abcd")


async def test_a_file_is_read_in_parts_from_a_server_that_ends_a_cut_transfer_with_150(user_of, tmp_path):
    from pyftpdlib.handlers import FTPHandler

    def respond(handler, reply, **options):  # as Pure-FTPd does
        FTPHandler.respond(handler, "150 0.004 seconds" if reply.startswith("426") else reply, **options)

    content = bytes(range(256)) * 2**17
    with ftp_server(tmp_path / "served", respond=respond) as server:
        (server.folder / "big").write_bytes(content)
        user = user_of(server)
        [source] = await user.list(server.root + "big")
        with await user.files.open(source, user.access) as stream:
            assert stream.read(10) + stream.read() == content
