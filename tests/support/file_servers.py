"""SFTP and FTP servers on loopback. Each gives `root` (a URL), the `folder` that it stands for, and `variables`."""

import asyncio
import os
import shutil
import tempfile
import threading
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

from tests.support.keys import self_signed
from tests.support.needs import missing

USER = {"username": "etl", "password": "hush-hush "}


@contextmanager
def openssh():
    address = urlsplit(os.environ.get("FLOWMILL_TEST_SSH_URL", ""))
    if not address.hostname:
        missing('FLOWMILL_TEST_SSH_URL is not set: eval "$(.ci/services up ssh)"')
    state, host = Path(address.path), f"sftp://{address.hostname}:{address.port}"
    folder = Path(tempfile.mkdtemp(dir=state / "files"))
    variables = {"username": address.username, "private_key": (state / "user").read_text()}
    yield SimpleNamespace(root=f"{host}{folder}/", host=host, folder=folder, variables=variables, keys=state)
    shutil.rmtree(folder)


@asynccontextmanager
async def sftp_server(folder, port=0, **methods):
    """In this process, with a new host key and a password. `methods` replace those of its SFTP service."""
    import asyncssh

    key, passwords, connections = asyncssh.generate_private_key("ssh-ed25519"), [], []

    class SignIn(asyncssh.SSHServer):
        def connection_made(self, connection):
            connections.append(connection)

        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            passwords.append(password)
            return {"username": username, "password": password} == USER

    def hang_up():
        for connection in connections:
            connection.abort()

    folder.mkdir(exist_ok=True)
    service = type("Service", (asyncssh.SFTPServer,), methods)
    listener = await asyncssh.listen(
        "127.0.0.1",
        port,
        server_factory=SignIn,
        server_host_keys=[key],
        sftp_factory=lambda channel: service(channel, chroot=bytes(folder)),
        config=None,
        gss_host=None,
    )
    port = listener.get_port()
    try:
        yield SimpleNamespace(
            root=f"sftp://127.0.0.1:{port}/",
            port=port,
            folder=folder,
            variables=USER,
            fingerprint=key.get_fingerprint(),
            passwords=passwords,
            hang_up=hang_up,
        )
    finally:
        listener.close()
        hang_up()
        await asyncio.wait_for(listener.wait_closed(), 5)


@contextmanager
def ftp_server(folder, *, tls=False, without=(), rights="elradfmw", **attributes):
    """pyftpdlib, less the commands in `without`. With `tls`, it takes nothing in the clear."""
    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.handlers import FTPHandler, TLS_FTPHandler
    from pyftpdlib.ioloop import IOLoop
    from pyftpdlib.servers import FTPServer

    folder.mkdir(exist_ok=True)
    users, heard, variables = DummyAuthorizer(), [], dict(USER)
    users.add_user(*USER.values(), str(folder), perm=rights)
    base = TLS_FTPHandler if tls else FTPHandler
    if tls:
        key, variables["ca"] = self_signed("localhost")
        (pem := folder.with_suffix(".pem")).write_text(key + variables["ca"])
        attributes |= {"certfile": str(pem), "tls_control_required": True, "tls_data_required": True}

    class Handler(base):
        authorizer, auth_failed_timeout = users, 0.001
        proto_cmds = {name: rule for name, rule in base.proto_cmds.items() if name not in without}  # noqa: RUF012

        def pre_process_command(self, line, command, argument):
            heard.append(command)
            super().pre_process_command(line, command, argument)

    server = FTPServer(("127.0.0.1", 0), type("Handler", (Handler,), attributes), ioloop=IOLoop())
    ending = threading.Event()

    def serve():
        while not ending.is_set():
            server.ioloop.loop(0.02, blocking=False)
        server.close_all()

    root = f"{'ftps://localhost' if tls else 'ftp://127.0.0.1'}:{server.address[1]}/"
    (thread := threading.Thread(target=serve)).start()
    try:
        yield SimpleNamespace(root=root, folder=folder, variables=variables, heard=heard)
    finally:
        ending.set()
        thread.join()
