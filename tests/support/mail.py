"""A real SMTP server and a webhook's receiver, both in this process."""

import asyncio
import ssl
from contextlib import asynccontextmanager
from email import message_from_bytes, policy
from types import SimpleNamespace

from aiohttp import web
from aiosmtpd.smtp import SMTP, AuthResult

PASSWORD = "hunter-two-2"


class Inbox:
    def __init__(self):
        self.mails, self.logins, self.port = [], [], 0

    def url(self, scheme="smtp"):
        return f"{scheme}://mill:{PASSWORD}@127.0.0.1:{self.port}"

    def authenticate(self, server, session, envelope, mechanism, login):
        self.logins.append((login.login.decode(), login.password.decode()))
        return AuthResult(success=login.password.decode() == PASSWORD, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = message_from_bytes(envelope.content, policy=policy.default)
        mail.sender, mail.recipients, mail.raw = envelope.mail_from, envelope.rcpt_tos, envelope.content
        mail.encrypted = server.transport.get_extra_info("ssl_object") is not None
        self.mails.append(mail)
        return "250 OK"


@asynccontextmanager
async def smtp_server(certificate=None, *, implicit=False):
    inbox, context = Inbox(), None
    if certificate:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(certificate)
    options = {"hostname": "test", "authenticator": inbox.authenticate, "auth_require_tls": False}
    server = await asyncio.get_running_loop().create_server(
        lambda: SMTP(inbox, tls_context=None if implicit else context, **options),
        "127.0.0.1",
        0,
        ssl=context if implicit else None,
    )
    inbox.port = server.sockets[0].getsockname()[1]
    try:
        yield inbox
    finally:
        server.close()


@asynccontextmanager
async def hook_server():
    """`answer` may be replaced. `posts` holds only what was taken."""
    hook = SimpleNamespace(posts=[], tries=0, answer=lambda request: web.json_response({"ok": True, "ts": "1.2"}))

    async def handle(request):
        hook.tries += 1
        body = await (request.json() if request.content_type == "application/json" else request.text())
        if (response := hook.answer(request)).status < 300:
            hook.posts.append(SimpleNamespace(path=request.path, headers=request.headers, body=body))
        return response

    runner = web.ServerRunner(web.Server(handle), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    hook.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield hook
    finally:
        await runner.cleanup()


async def eventually(holds):
    async with asyncio.timeout(20):
        while not holds():
            await asyncio.sleep(0.01)
