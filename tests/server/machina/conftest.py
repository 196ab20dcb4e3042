import pytest

from tests.support.definitions import agent, ask, compute, install, workflow
from tests.support.provider import Provider
from tests.support.server import served


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
async def server(tmp_path, provider):
    """Has the workflows `double`, `broken` and `reply`, and the agents `quadruple` and `stumble`."""
    async with served(tmp_path, provider.environ, model_attempts=1) as server:
        reply = ask("response_text", {"question": "$.get('messages')"}, connector={"stream": True})
        step = {"name": "double", "outputs": {"n": "$.get('n')"}}
        await install(
            server.mill,
            workflow("double", compute("twice", {"n": "$.get('n', 1) * 2"}), outputs=["n"]),
            workflow("broken", compute("divide", {"n": "1 / 0"})),
            workflow("reply", reply, outputs=["response_text"]),
            agent("quadruple", step, step, context_agent={"n": "$.get('n', 1)"}),
            agent("stumble", step, {"name": "broken"}),
        )
        yield server
