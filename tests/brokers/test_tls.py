"""Each real broker, behind a TLS front on loopback. NATS begins in the clear, and so has a server of its own."""

import asyncio
import shutil
import socket
import ssl
import subprocess
from contextlib import asynccontextmanager

import pytest

from flowmill.connectors.brokers import parse_address
from flowmill.core.problem import Unavailable
from tests.support.brokers import eventually, forward, on


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """One certificate, for the server and the client alike."""
    cert, key = (tmp_path_factory.mktemp("tls") / name for name in ("cert.pem", "key.pem"))
    options = "-x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=x -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", "req", *options.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    return cert, key


@asynccontextmanager
async def tls_server(queue, cert, key):
    real, front = parse_address(queue.url).servers[0], socket.create_server(("127.0.0.1", 0))
    port = front.getsockname()[1]
    queue.url = queue.url.replace(f":{real.port}/", f":{port}/").replace("://", "s://")
    if queue.kind != "nats-core":
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
        context.load_cert_chain(cert, key)
        context.verify_mode = ssl.CERT_REQUIRED
        async with await asyncio.start_server(lambda *ends: forward(*ends, real), sock=front, ssl=context):
            yield
        return

    async def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    front.close()
    tls = ["--tlsverify", "--tlscert", cert, "--tlskey", key, "--tlscacert", cert]
    program = shutil.which("nats-server") or "/usr/sbin/nats-server"
    with subprocess.Popen([program, "--addr", "127.0.0.1", "--port", str(port), *tls]) as process:
        try:
            await eventually(is_up)
            yield
        finally:
            process.kill()


@on("redis", "amqp", "mqtt", "nats-core")
async def test_over_tls_both_sides_show_their_certificates(mill, queue, pem):
    cert, key = (each.read_text() for each in pem)
    async with tls_server(queue, *pem):
        with pytest.raises(Unavailable, match="certificate"):
            await queue.put(mill, "to a stranger")
        queue.credentials |= {"ca_cert": cert, "client_cert": cert, "client_key": key}
        async with queue.reading(mill) as line:
            await queue.put(mill, "sealed")
            assert [each.message.body for each in await line.receive(5, 10)] == [b"sealed"]
        await mill.services.brokers.close()


@on("nats-core")
async def test_nats_does_not_go_on_in_the_clear_with_a_server_that_offers_no_tls(mill, queue):
    queue.url = queue.url.replace("://", "s://")
    with pytest.raises(Unavailable):
        await queue.put(mill, "secret")
