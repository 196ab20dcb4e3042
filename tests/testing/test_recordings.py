import asyncio
import json
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import quote

import pytest

from flowmill import Flowmill
from flowmill.access.redaction import Redactor
from flowmill.core.problem import FlowmillError
from flowmill.testing.recording import Recording

SECRET, KEY, ISSUED = "s3cr3t/v@lue+1", "sk-0123456789abcdef", "issued-by-the-server"


class Echo(BaseHTTPRequestHandler):
    """Repeats every credential that it is sent."""

    def do_POST(self):
        sent = self.rfile.read(int(self.headers["content-length"])).decode()
        self.server.calls.append(sent)
        heard = f"{self.headers['authorization']} {self.path} {b64encode(SECRET.encode()).decode()}"
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": f"hello {heard}"}}
        reply = {"choices": [choice]} if "chat" in self.path else {"access_token": ISSUED, "heard": heard + sent}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("set-cookie", "session=cookie-value")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_): ...


async def put_in_vault(folder):
    async with Flowmill(project=folder) as mill:
        await mill.secrets.set("PASS", SECRET)


@pytest.fixture
def server(project):
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.calls, url = [], f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        project.write(".env", f"OPENAI_API_KEY={KEY}\nOPENAI_BASE_URL={url}/v1\n")
        asyncio.run(put_in_vault(project.folder))
        project.write("ask.yml", 'prompt: {name: ask, instruction: "Be brief.\\nBe kind."}')
        project.workflow(
            f"""
            - type: http
              name: login
              inputs: {{pass: $PASS}}
              config:
                url: {url}/login
                body: {{p: "$.get('pass')", run: "$.run['id']", at: "str($.run['started'])"}}
              outputs: {{token: "$['body']['access_token']"}}
            - type: prompt
              name: ask
              connector: {{name: openai, model: gpt-5-mini}}
              inputs: {{token: "$.get('token')"}}
              outputs: {{said: $}}
            - {{type: send, name: tell, config: {{to: "{url}/hook", body: done}}}}
            """,
            outputs="""{said: "$.get('said')"}""",
            more="inputs: {pass: $PASS}",
        )
        yield server
        server.shutdown()


TEST = "expect: $['said'].startswith('hello')"


def test_calls_are_made_once_and_saved_without_secrets(project, server):
    assert not project.failures(TEST, record=True)
    assert SECRET in server.calls[0]
    (file,) = project.folder.glob("tests/recordings/main/*.yml")
    saved = file.read_text()
    assert '"p":"***"' in saved.replace("\\", "").replace(": ", ":").replace("''", "'")
    for secret in (SECRET, quote(SECRET, safe=""), b64encode(SECRET.encode()).decode(), KEY, ISSUED, "cookie-value"):
        assert secret not in saved

    (project.folder / ".env").unlink()
    assert not project.failures(TEST)
    assert len(server.calls) == 2  # and the message was never sent

    project.write("ask.yml", 'prompt: {name: ask, instruction: "Be brief.\\nBe rude."}')
    failure = project.failures(TEST)
    assert "no longer matches its recording" in failure
    assert "-   Be kind.\n    +   Be rude." in failure


def test_a_failed_call_does_not_replace_a_good_recording(project, server):
    assert not project.failures(TEST, record=True)
    project.write(".env", "OPENAI_BASE_URL=ftp://example.invalid\nOPENAI_API_KEY=none\n")
    assert project.failures(TEST, record=True)
    assert not project.failures(TEST)
    assert "no longer made" in project.failures(f"mocks: {{ask: hello}}\n{TEST}")


@pytest.mark.parametrize(
    "body",
    [
        "scope=repo&access_token=hush-hush-1%2F2&token_type=bearer",
        "Moved to url=https://example.com/back?refresh_token=hush-hush-12",
        "<Credentials><SessionToken>hush-hush-12</SessionToken></Credentials>",
        '{"secret_key": "hush-hush-12"}',
    ],
)
async def test_a_credential_that_a_reply_hands_out_is_not_saved(tmp_path, body):
    async def real():
        return {"body": body, "note": "kept-as-it-came"}

    recording = Recording(tmp_path / "saved.yml", is_being_made=True)
    recording.redactor = Redactor(None)
    await recording.make("sign-in", {}, real)
    recording.save("a test", 0)
    saved = recording.path.read_text()
    assert "hush" not in saved and "kept-as-it-came" in saved


async def test_a_recording_that_is_too_large_is_refused_before_it_is_written_out(tmp_path, monkeypatch):
    async def real():
        return ["x" * 2**20] * 6

    monkeypatch.setattr("flowmill.testing.recording.dump_yaml", None)
    recording = Recording(tmp_path / "saved.yml", is_being_made=True)
    recording.redactor = Redactor(None)
    await recording.make("fetch", {}, real)
    with pytest.raises(FlowmillError, match="over 5 MB"):
        recording.save("a test", 0)
