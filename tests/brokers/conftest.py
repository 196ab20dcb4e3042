import pytest

from tests.support.brokers import IMPATIENCE, kafka_server, queue, sqs_server  # noqa: F401


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    for name, value in IMPATIENCE.items():
        monkeypatch.setattr(name, value)
