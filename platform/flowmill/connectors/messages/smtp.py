"""Chooses the SMTP server, and hands it a mail."""

import asyncio
import os
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

import aiosmtplib

from flowmill.access.network import Network
from flowmill.connectors.messages.addresses import Mailbox, mailboxes
from flowmill.connectors.messages.mail import Mail, compose
from flowmill.connectors.messages.message import Message
from flowmill.core.caller import Caller
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, Unavailable, nearest
from flowmill.core.settings import Settings
from flowmill.expressions.authored import own

PORTS = {"smtp": 587, "smtps": 465}
KEYS = ("url", "username", "password", "from")
CONNECT_SECONDS = 30
LATER = "try again later, or give the task a `retry`"


@dataclass(frozen=True)
class Server:
    host: str
    port: int
    tls: str
    """`always` from the first byte, `starttls`, or `never`."""
    username: str
    password: str = field(repr=False)
    sender: str
    is_operators: bool
    authorities: str | None
    """A file of the certificates to trust."""
    seconds: float

    def __str__(self) -> str:
        return f"the mail server {self.host}:{self.port}"


def server_for(settings: Settings, entry: Values, guard: Callable[[str], None]) -> Server:
    """The definition's if it has an `smtp` entry, and else the operator's. Nothing of one is used for the other."""
    if unknown := next((key for key in entry if key not in KEYS), None):
        raise FlowmillError("unknown-key", f"`{unknown}` means nothing under `smtp`", nearest(str(unknown), KEYS))
    if unset := next((key for key in entry if entry[key] is None), None):
        raise FlowmillError("missing-credentials", f"`{unset}` under `smtp` is empty", "set the secret that it names")
    if not (text := str(entry.get("url") or "") if entry else settings.smtp_url):
        fix = "set smtp-url and mail-from in flowmill.yml, or give `smtp: {url: ..., from: ...}` in context-variables"
        raise FlowmillError("no-mail-server", "no server is set up to send mail", fix)
    try:
        url = urlsplit(text.strip())
        port = url.port or PORTS[url.scheme]
        if url.scheme not in PORTS or not url.hostname or url.path.strip("/") or url.fragment:
            raise ValueError
        tls = {"": "always" if url.scheme == "smtps" else "starttls", "tls=false": "never"}[url.query]
    except (ValueError, KeyError):
        fix = "write smtp://host:587 or smtps://host:465; in a password, write / ? # as %2F %3F %23"
        raise FlowmillError("bad-url", "the mail server's URL cannot be read", fix) from None
    username = str(entry.get("username") or unquote(url.username or ""))
    guard(password := str(entry.get("password") or unquote(url.password or "")))
    sender = str(entry.get("from") or "") if entry else settings.mail_from
    trusted = settings.environ.get("SSL_CERT_FILE")
    return Server(url.hostname, port, tls, username, password, sender, not entry, trusted, settings.connector_timeout)


async def send_mail(message: Message, server: Server, network: Network, caller: Caller) -> Values:
    """It has succeeded once one recipient is accepted: trying again would repeat it for that one."""
    sender = _sender(message, server)
    mail = await asyncio.to_thread(compose, message, sender)
    try:
        async with asyncio.timeout(server.seconds):
            refused = await _deliver(mail, sender, server, network)
    except (aiosmtplib.SMTPException, OSError) as error:
        raise _explained(error, server) from None
    for address, reason in refused.items():
        caller.log("warning", f"{server} refused {address}: {reason}")
    return {"id": mail.id, "accepted": [each for each in mail.recipients if each not in refused], "refused": refused}


def _sender(message: Message, server: Server) -> Mailbox:
    usual, asked = mailboxes(own(server.sender))[:1], mailboxes(message.sender)[:1]
    if not (usual if server.is_operators else usual or asked):
        fix = "set mail-from (FLOWMILL_MAIL_FROM)" if server.is_operators else "add `from`, as in me@example.com"
        raise FlowmillError("no-sender", "the mail has no sender", fix)
    if not server.is_operators:
        return (asked or usual)[0]
    if asked and asked[0].address.lower() != usual[0].address.lower():
        cause = f"the operator's mail server sends only as {usual[0].address}"
        raise FlowmillError("sender-refused", cause, "remove `from` and set `reply-to`, or name a server of your own")
    return usual[0]


async def _deliver(mail: Mail, sender: Mailbox, server: Server, network: Network) -> dict[str, str]:
    context = await asyncio.to_thread(_tls_context, server.authorities)
    connection = await _connect(server, network)
    is_local = _is_loopback(connection)
    client = aiosmtplib.SMTP(
        hostname=server.host,
        sock=connection,
        local_hostname=socket.gethostname(),
        use_tls=server.tls == "always",
        start_tls=None if server.tls == "starttls" else False,
        tls_context=context,
        timeout=server.seconds,
    )
    try:
        await client.connect(timeout=CONNECT_SECONDS)
        if not (is_local or client.get_transport_info("sslcontext")):
            _refuse_in_clear(server)
        if server.username:
            await client.login(server.username, server.password)
        refused, _ = await client.sendmail(sender.address, mail.recipients, mail.data)
        with suppress(aiosmtplib.SMTPException, OSError):  # the mail is taken, whatever happens now
            await client.quit(timeout=1)
    finally:
        client.close()
    return {address: f"{reply.code} {reply.message}" for address, reply in refused.items()}


def _refuse_in_clear(server: Server) -> None:
    """Unless that was asked for, and no password would go with it."""
    if server.tls != "never":
        fix = "use smtps://, or for a relay that takes no password add ?tls=false to its URL"
        raise FlowmillError("mail-not-encrypted", f"{server} does not offer STARTTLS", fix)
    if server.username:
        cause = f"the password would go to {server} unencrypted"
        raise FlowmillError("mail-not-encrypted", cause, "remove ?tls=false from its URL")


async def _connect(server: Server, network: Network) -> socket.socket:
    """To one of the very addresses that the guard has checked."""
    fault = OSError()
    for address in await network.resolve(server.host, server.port):
        connection = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        connection.setblocking(False)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                await asyncio.get_running_loop().sock_connect(connection, (address, server.port))
        except BaseException as error:
            connection.close()
            if not isinstance(error, OSError):
                raise
            fault = error
        else:
            return connection
    raise fault


def _is_loopback(connection: socket.socket) -> bool:
    return ip_address(connection.getpeername()[0]).is_loopback


@lru_cache(4)
def _tls_context(authorities: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=authorities or None)


def _explained(error: Exception, server: Server) -> FlowmillError:
    if isinstance(error, aiosmtplib.SMTPRecipientsRefused):
        error = error.recipients[0]
    if isinstance(error, aiosmtplib.SMTPAuthenticationError):
        return FlowmillError("mail-login", f"{server} refused the login ({error.code})", "check username and password")
    if isinstance(error, aiosmtplib.SMTPResponseException):
        cause = f"{server} refused {getattr(error, 'recipient', 'the mail')}: {error.code} {error.message[:300]}"
        if error.code < 500:
            return Unavailable("mail-refused", cause, LATER)
        return FlowmillError("mail-refused", cause, "check the addresses, and whether the server needs a login")
    root = error.__cause__ or error
    if isinstance(root, ssl.SSLError):
        reason = getattr(root, "verify_message", root.reason)
        fix = "use smtp:// on 587 and smtps:// on 465; to trust an authority of your own, set SSL_CERT_FILE"
        return FlowmillError("mail-tls", f"TLS with {server} failed: {reason}", fix)
    reason = os.strerror(root.errno) if isinstance(root, OSError) and root.errno else str(error) or "it took too long"
    return Unavailable("mail-unreachable", f"sending through {server} failed: {reason}", f"check its URL; {LATER}")
