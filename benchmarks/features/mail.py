"""Mail to aiosmtpd. The bare form is aiosmtplib, with a connection for each mail. What arrived is compared."""

import sys
from email import message_from_bytes, policy
from email.message import EmailMessage
from pathlib import Path
from typing import Any

import aiosmtplib

from benchmarks.features import data
from benchmarks.features.calls import LOOP
from benchmarks.features.files import taken
from benchmarks.features.jobs import Job, feature, flow, workflow
from benchmarks.features.plans import over_items
from benchmarks.features.site import Site, each
from benchmarks.harness import started

SENDER, RECIPIENT, SUBJECT = "mill@example.com", "team@example.com", "Today's orders"


class Mailbox:
    def __init__(self, site: Site) -> None:
        self._folder = site.path("mail/0.eml").parent
        server = site.closing.enter_context(started([sys.executable, "-m", f"{__package__}.mail_server"], self._folder))
        if not (port := server.stdout.readline()):
            raise server.failure("did not start")
        self.port = int(port)
        self.keys = {"context-variables": {"smtp": {"url": f"smtp://127.0.0.1:{self.port}?tls=false", "from": SENDER}}}

    async def send(self, body: str, attachment: Path | None = None) -> None:
        mail = EmailMessage()
        mail["From"], mail["To"], mail["Subject"] = SENDER, RECIPIENT, SUBJECT
        mail.set_content(body)
        if attachment:
            mail.add_attachment(attachment.read_bytes(), "text", "csv", filename=attachment.name)
        await aiosmtplib.send(mail, hostname="127.0.0.1", port=self.port, local_hostname="bench", start_tls=False)

    def arrived(self, _: Any) -> list[Any]:
        found = []
        for path in self._folder.iterdir():
            mail: Any = message_from_bytes(taken(path, Path.read_bytes), policy=policy.default)
            files = [(part.get_filename(), part.get_payload(decode=True)) for part in mail.iter_attachments()]
            found.append((mail["To"], mail["Subject"], mail.get_body().get_content().strip(), files))
        return sorted(found)


def sending(**config: Any) -> dict[str, Any]:
    return {"type": "send", "name": "mail", "config": {"to": f"mailto:{RECIPIENT}", "subject": SUBJECT, **config}}


@feature(10, "mails")
async def mail(site: Site, n: int) -> Job:
    box, items, tasks = Mailbox(site), data.texts(n, 60), [sending(body="$.get('item')") | LOOP]
    return await workflow(site, tasks, {"items": items}, lambda: each(box.send, items), box.keys, seen=box.arrived)


@feature(10, "mails")
async def mail_flow(site: Site, n: int) -> Job:
    box, items = Mailbox(site), data.texts(n, 60)
    task = {"id": "mail", "type": "notifications.mail.MailSend", "from": SENDER, "to": RECIPIENT, "subject": SUBJECT}
    task |= {"host": "127.0.0.1", "port": box.port, "transportStrategy": "SMTP"}
    tasks = over_items(task | {"plainTextContent": "{{ taskrun.value }}"}, at_once=16)
    return await flow(site, tasks, "[]", {"items": items}, lambda: each(box.send, items), seen=box.arrived)


@feature(2000, "rows attached")
async def mail_attachment(site: Site, n: int) -> Job:
    box, file = Mailbox(site), data.write_csv(site.path("rows.csv"), data.rows(n))
    tasks = [sending(body="Attached.", attachments=["data/rows.csv"])]
    return await workflow(site, tasks, {}, lambda: box.send("Attached.", file), box.keys, seen=box.arrived)
