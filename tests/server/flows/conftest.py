import pytest

from tests.support.flows import flow_text
from tests.support.server import served

HELLO = """
inputs:
  - {id: greeting, type: STRING, defaults: hello}
  - {id: count, type: INT, defaults: 1, max: 9}
  - {id: loud, type: BOOLEAN, defaults: false}
  - {id: file, type: FILE, required: false}
tasks:
  - {id: say, type: core.log.Log, message: "{{ inputs.greeting }} x{{ inputs.count }} {{ inputs.loud }}"}
  - {id: back, type: core.debug.Return, format: "{{ inputs.file == null ? 'none' : read(inputs.file) }}"}
"""


@pytest.fixture
async def server(tmp_path):
    """With the flow `acme/hello`, and `add` for more."""
    async with served(tmp_path, {"FLOWMILL_SECRET_HOOK": "open-sesame"}) as server:

        async def add(body, name="test"):
            answer = await server.http.post("/api/v1/flows", content=flow_text(body, name))
            assert answer.status_code == 200, answer.text

        server.add = add
        await add(HELLO, "hello")
        yield server
