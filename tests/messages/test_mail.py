import pytest

from flowmill.connectors.messages import message, smtp
from flowmill.core.problem import Invalid
from tests.support.control import fail, ran
from tests.support.definitions import task
from tests.support.mail import PASSWORD, smtp_server


def send(**config):
    return task(
        "send", "tell", config={"to": "mailto:ann@example.com", "body": "Hello"} | config, outputs={"sent": "$"}
    )


async def test_a_mail_goes_encrypted_to_all_and_shows_no_bcc(mill, inbox):
    to = 'mailto:ann@example.com,"Doe, Bo" <bo@bücher.example>?bcc=eve@example.com'
    run = await ran(mill, send(to=to, cc=["cy@example.com"], bcc="di@example.com", subject="Grüße", reply_to="r@x.org"))

    (mail,) = inbox.mails
    assert [each.partition("@")[0] for each in mail.recipients] == ["ann", "bo", "cy", "eve", "di"]
    assert mail["to"] == 'ann@example.com, "Doe, Bo" <bo@xn--bcher-kva.example>'
    assert (mail["from"], mail["subject"], mail["reply-to"]) == ("Mill <mill@example.com>", "Grüße", "r@x.org")
    assert b"eve@" not in mail.raw and b"di@" not in mail.raw
    assert mail.encrypted and inbox.logins == [("mill", PASSWORD)]
    assert mail["message-id"] == run.outputs["state"]["sent"]["id"]


@pytest.mark.parametrize(
    "value", ["a@x.org?bcc=eve@evil.org", "a@x.org,eve@evil.org", "a@x.org\r\nBcc: eve@evil.org", "a%40x.org", "", "a"]
)
@pytest.mark.parametrize("to", ["f'mailto:{$.(who)}'", "'mailto:' + $.get('who')", "'mailto:{}'.format($.(who))"])
async def test_a_value_cannot_add_a_recipient(mill, inbox, to, value):
    run = await ran(mill, send(to=to), given={"who": value})

    assert run.error.code in ("bad-address", "bad-target") and not inbox.mails


@pytest.mark.parametrize(
    "value",
    ["Doe, Jo", "x\r\nBcc: eve@evil.org", "eve@evil.org, <e@evil.org>", "=?utf-8?q?a=0D=0AX:_b?=", 'Zoë "Z" ' * 20],
)
async def test_values_stay_text_in_headers(mill, inbox, value):
    files = [{"name": "$.(v)", "text": "x"}]
    await ran(
        mill, send(to="f'mailto:{$.(v)} <jo@example.com>'", subject="$.(v)", attachments=files), given={"v": value}
    )

    (mail,) = inbox.mails
    assert mail.recipients == [each.addr_spec for each in mail["to"].addresses] == ["jo@example.com"]
    assert mail["subject"] == " ".join(value.split())
    assert not any(part["bcc"] or part["x"] for part in mail.walk())


async def test_a_value_cannot_turn_an_address_into_a_url(mill, inbox, hook):
    await ran(mill, send(to="f'{$.(v)} <jo@example.com>'"), given={"v": f"{hook.url}/"})
    run = await ran(mill, send(to=["a@x.org", "$.(v)"]), given={"v": "mailto:b@x.org?bcc=eve@evil.org"})

    assert [mail.recipients for mail in inbox.mails] == [["jo@example.com"]]
    assert run.error.code == "bad-address" and not hook.tries


async def test_a_list_gives_several_addresses(mill, inbox):
    given = {"all": ["a@x.org", "Doe, Jo <b@x.org>"]}
    await ran(mill, send(to="$.(all)"), given=given)
    await ran(mill, send(to="'mailto:' + ','.join($.(all))"), given=given)

    assert [mail.recipients for mail in inbox.mails] == [["a@x.org", "b@x.org"]] * 2


@pytest.mark.parametrize(
    ("config", "page"),
    [
        ({"html": "f'<p>{$.(v)}</p>'"}, "<p>&lt;i&gt;</p>"),
        ({"html": "''.join(f'<li>{x}</li>' for x in [$.(v)] if x == '<i>')"}, "<li>&lt;i&gt;</li>"),
        ({"html": "$.fill('<p>{v}</p>')"}, "<p>&lt;i&gt;</p>"),
        ({"html": "'<p>%s</p>' % $.(v)"}, "<p>&lt;i&gt;</p>"),
        ({"html": "f'<p>{$.(v)}</p>'.strip()"}, "&lt;p&gt;&lt;i&gt;&lt;/p&gt;"),
        ({"html": "f'<p>{$.(v)}</p>'", "escape": False}, "<p><i></p>"),
        ({"html": "$.(v)"}, "<i>"),
    ],
)
async def test_values_stay_text_within_the_authors_html(mill, inbox, config, page):
    await ran(mill, send(**config), given={"v": "<i>"})

    assert inbox.mails[0].get_body(("html",)).get_content().strip() == page
    assert inbox.mails[0].get_body(("plain",)).get_content().strip() == "Hello"


@pytest.mark.parametrize("name", ["logo.png", "Übersicht Q1.png", "chart-" * 20 + ".png"])
async def test_a_page_finds_its_inline_image_whatever_its_name(mill, inbox, name):
    await ran(mill, send(html=f'<img src="cid:{name}">', attachments=[{"name": name, "text": "x", "inline": True}]))
    (mail,) = inbox.mails
    wanted = mail.get_body(("html",)).get_content().split('"')[1].removeprefix("cid:")
    assert f"Content-ID: <{wanted}>\r\n".encode() in mail.raw


async def test_files_and_texts_are_attached_as_they_are(mill, inbox):
    (mill.settings.project / "a.bin").write_bytes(bytes(range(256)))
    (mill.settings.project / "b.bin").write_bytes(b"\n.\n")
    logo = {"from": "a.bin", "name": "logo.png", "inline": True}
    await ran(mill, send(html="<img src=cid:logo.png>", attachments=["*.bin", {"name": "ü.csv", "text": "é\n"}, logo]))

    found = {each.get_filename(): each.get_content() for each in inbox.mails[0].iter_attachments()}
    assert found == {"a.bin": bytes(range(256)), "b.bin": b"\n.\n", "ü.csv": "é\n"}
    assert [part.get_content_type() for part in inbox.mails[0].walk() if part["content-id"]] == ["image/png"]


@pytest.mark.parametrize("attachment", ["../outside.txt", "*.none", "big.bin", {"text": "no name"}])
async def test_nothing_is_sent_without_an_attachment(mill, inbox, attachment):
    (mill.settings.project.parent / "outside.txt").write_text("private")
    with (mill.settings.project / "big.bin").open("wb") as file:
        file.truncate(message.MOST_ATTACHED_MB * 2**20 + 1)

    assert (await ran(mill, send(attachments=[attachment]))).state == "failed"
    assert not inbox.mails


async def test_the_operators_server_sends_only_as_the_operator(mill, inbox):
    assert (await ran(mill, send(**{"from": "boss@example.com"}))).error.code == "sender-refused"
    assert (await ran(mill, send(), context_variables={"smtp": {"from": "b@x.org"}})).error.code == "no-mail-server"
    await ran(mill, send(**{"from": "The Boss <mill@example.com>"}))

    assert [mail["from"] for mail in inbox.mails] == ["Mill <mill@example.com>"]


async def test_a_definitions_server_gets_none_of_the_operators_credentials(mill, inbox, certificate):
    async with smtp_server(certificate, implicit=True) as other:
        own = {"smtp": {"url": f"smtps://127.0.0.1:{other.port}", "from": "me@x.org"}}
        await ran(mill, send(), context_variables=own)

    assert (other.mails[0].sender, other.mails[0].encrypted, other.logins, inbox.mails) == ("me@x.org", True, [], [])


async def test_an_untrusted_certificate_gets_no_password(opened, inbox):
    async with opened(environ={}) as mill:
        assert (await ran(mill, send())).error.code == "mail-tls"
    assert not inbox.logins


async def test_only_loopback_gets_a_password_in_clear(opened, monkeypatch):
    async def code(url):
        async with opened(smtp_url=url) as mill:
            return (error := (await ran(mill, send())).error) and error.code

    async with smtp_server() as bare:
        with monkeypatch.context() as patched:
            patched.setattr(smtp, "_is_loopback", lambda connection: False)
            assert await code(bare.url()) == await code(bare.url() + "?tls=false") == "mail-not-encrypted"
            assert await code(f"smtp://127.0.0.1:{bare.port}?tls=false") is None
            assert not bare.logins
        assert await code(bare.url()) is None


async def test_errors_say_what_is_wrong_and_show_no_password(opened, inbox):
    urls = {"mail-login": inbox.url().replace("two", "one"), "bad-url": inbox.url().replace("-two", "/two")}
    for code, url in (urls | {"no-mail-server": ""}).items():
        async with opened(smtp_url=url) as mill:
            error = (await ran(mill, send())).error
        assert error.code == code and "hunter" not in str(error)


async def test_one_refused_recipient_does_not_fail_the_others(mill, inbox):
    run = await ran(mill, send(cc="nobody@example.com"))

    assert run.outputs["state"]["sent"]["refused"] == {"nobody@example.com": "550 no such user"}
    assert (await ran(mill, send(to="mailto:nobody@example.com"))).error.code == "mail-refused"


async def test_a_resume_does_not_send_again(mill, inbox):
    broken = send(body="f'{$.run} {datetime.now()}'") | {"outputs": {"x": "1 / 0"}}
    for tasks in ([send(), fail("stop")], [broken]):
        run = await ran(mill, *tasks)
        assert (await (await mill.engine.resume(run.id)).result()).state == "failed"

    assert len(inbox.mails) == 2


async def test_each_item_and_visit_is_a_mail_of_its_own(mill, inbox):
    await ran(mill, send() | {"foreach": {"value": "[1, 1]"}})
    await ran(mill, send() | {"outputs": {"n": "$.(n) + 1"}, "next": "'tell' if $.(n) < 2 else 'end'"}, given={"n": 0})
    await ran(mill, send() | {"outputs": {"n": "$.(n) + 1"}, "until": "$.(n) > 1", "interval": 0.01}, given={"n": 0})

    assert len({mail["message-id"] for mail in inbox.mails}) == 6


@pytest.mark.parametrize("to", ["mailto:ann", "ops", "mailto:a@x.org?from=b@x.org", ["a@x.org", "https://x.org"]])
async def test_a_written_address_is_checked_on_saving(mill, to):
    with pytest.raises(Invalid, match=r"bad-address|bad-target"):
        await ran(mill, send(to=to))
