import pytest

from flowmill import Flowmill
from tests.support.keys import self_signed
from tests.support.mail import hook_server, smtp_server


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    path.write_text("".join(self_signed("127.0.0.1")))
    return path


@pytest.fixture
async def inbox(certificate):
    async with smtp_server(certificate) as inbox:
        yield inbox


@pytest.fixture
async def hook():
    async with hook_server() as hook:
        yield hook


@pytest.fixture
def opened(tmp_path, inbox, certificate):
    """Opens the one home, with `inbox` as the operator's mail server."""
    (tmp_path / "project").mkdir()

    def open_mill(**settings):
        usual = {"smtp_url": inbox.url(), "mail_from": "Mill <mill@example.com>"}
        usual["environ"] = {"SSL_CERT_FILE": str(certificate)}
        return Flowmill(tmp_path / "home", tmp_path / "project", **usual | settings)

    return open_mill


@pytest.fixture
async def mill(opened):
    async with opened() as mill:
        yield mill
