"""Gemini models, on the Developer API and on Vertex AI, through google-genai."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from flowmill.core.caller import Caller
from flowmill.core.problem import FlowmillError
from flowmill.models.failures import refusal, unreachable, unreadable
from flowmill.models.google_messages import calls_in, question
from flowmill.models.provider import Adapter, Answer, Finish, Kind, OnText, Provider, Target, Tokens, Vectors, pack
from flowmill.models.values import MALFORMED, Chat, new_call

if TYPE_CHECKING:
    from flowmill.access.network import Network

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_FINISHES: dict[str, Finish] = {"STOP": "stop", "MAX_TOKENS": "length", "CONTINUATION": "length"}
_BAD_CALLS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL")


class Gemini(Adapter):
    batch_texts = 100
    batch_bytes = 1_000_000

    _sdk: Any = None

    @staticmethod
    def needs_key(target: Target) -> bool:
        """Always: given none, the SDK would look for one on the machine."""
        return True

    async def open(self, kind: Kind, caller: Caller) -> None:
        options = {
            "base_url": self.target.url or None,
            "aiohttp_client": self.network.session(),
            # The SDK reads a stream by the line, which its own pool lets be this long.
            "async_client_args": {"allow_redirects": False, "read_bufsize": 2**22},
            "retry_options": {"attempts": 1},
        }
        # The import and the SDK's TLS set-up take a second or two.
        self._sdk = await asyncio.to_thread(self._connect, options)

    def _connect(self, options: Any) -> Any:
        from google.genai import Client

        return Client(vertexai=False, api_key=self.target.key, http_options=options)

    async def _sign_in(self) -> None:
        """Make sure that the credential is fresh."""

    async def call(self, request: Callable[[Any], Awaitable[Any]]) -> Any:
        """Make one request with the SDK's asynchronous client."""
        with self._translated():
            await self._sign_in()
            return await request(self._sdk.aio)

    async def generate(self, contents: Any, config: dict[str, Any]) -> Any:
        return await self.call(lambda sdk: sdk.models.generate_content(**self._request(contents, config)))

    async def interact(self, body: dict[str, Any]) -> Any:
        """One call to the Interactions API. The SDK's own method for it would connect outside the guarded pool."""
        body = {"model": self.target.model, **body}
        response = await self.call(lambda sdk: sdk._api_client.async_request("post", "interactions", body))
        with self._translated():
            return json.loads(response.body)

    async def chat(self, chat: Chat, on_text: OnText | None) -> Answer:
        contents, config = question(chat, self.target.name)
        if not on_text:
            answer = read_whole(response := await self.generate(contents, config))
            if answer.finish == "refused":
                return _unless_bad_call(answer, chat)
            return Answer(answer.text, answer.finish, answer.tokens, *calls_in(response.parts or []))

        pieces, parts = [], list[Any]()
        finish, tokens = None, Tokens()
        stream = await self.call(lambda sdk: sdk.models.generate_content_stream(**self._request(contents, config)))
        with self._translated():
            async with aclosing(stream):
                async for chunk in stream:
                    part = read_response(chunk)
                    parts += chunk.parts or ()
                    finish, tokens = part.finish or finish, max(part.tokens, tokens)
                    if part.finish == "refused":
                        return _unless_bad_call(part, chat)
                    if part.text:
                        pieces.append(part.text)
                        on_text(part.text)
        return Answer("".join(pieces), finish, tokens, *calls_in(parts))

    async def embed(self, texts: Sequence[str], query: bool) -> Vectors:
        # One Content for each text: some models merge a list of plain strings into a single vector.
        contents = [{"parts": [{"text": text}]} for text in texts]
        config = {"task_type": "RETRIEVAL_QUERY" if query else "RETRIEVAL_DOCUMENT"}
        model = self.target.model
        response = await self.call(lambda sdk: sdk.models.embed_content(model=model, contents=contents, config=config))
        found = response.embeddings or []
        tokens = sum(int(each.statistics.token_count or 0) for each in found if each.statistics)
        return Vectors([pack(each.values or []) for each in found], Tokens(tokens))

    async def close(self) -> None:
        if self._sdk:
            await self._sdk.aio.aclose()
            self._sdk.close()

    def _request(self, contents: Any, config: dict[str, Any]) -> dict[str, Any]:
        config = config | {"automatic_function_calling": {"disable": True}}
        return {"model": self.target.model, "contents": contents, "config": config}

    @contextmanager
    def _translated(self) -> Iterator[None]:
        """Turn the SDK's errors into ours."""
        from aiohttp import ClientError
        from google.auth.exceptions import GoogleAuthError
        from google.genai.errors import APIError, UnknownApiResponseError
        from pydantic import ValidationError

        try:
            yield
        except APIError as error:
            headers = getattr(error.response, "headers", None)
            raise refusal(self.target, error.code or 500, json.dumps(error.details), headers) from None
        except GoogleAuthError as error:
            raise refusal(self.target, 503 if error.retryable else 401, str(error)) from None
        except ClientError as error:
            raise unreachable(self.target, error) from None
        except (UnknownApiResponseError, json.JSONDecodeError) as error:
            raise unreadable(self.target) from error
        except ValidationError as error:
            first = error.errors()[0]
            cause = f"{self.target.name} cannot take this {first['loc'][-1]}: {first['msg']}"
            raise FlowmillError("model-refused", cause, "correct the task's inputs") from None


class Vertex(Gemini):
    async def open(self, kind: Kind, caller: Caller) -> None:
        self._signing_in = asyncio.Lock()
        await super().open(kind, caller)

    @property
    def batch_texts(self) -> int:  # type: ignore[override]
        return 1 if "gemini" in self.target.model or "maas" in self.target.model else 250

    batch_bytes = 20_000

    def _connect(self, options: Any) -> Any:
        from google.genai import Client
        from google.oauth2 import credentials
        from google.oauth2 import service_account as accounts

        target = self.target
        account = service_account(target, self.network)
        read: Any = accounts.Credentials.from_service_account_info
        if account["type"] == "authorized_user":
            read = credentials.Credentials.from_authorized_user_info
        try:
            self._credentials = read(account, scopes=_SCOPES)
        except (ValueError, TypeError):
            raise _bad_account("a field is missing, or its private key is damaged") from None
        if not (project := target.project or account.get("project_id") or account.get("quota_project_id")):
            fix = "set GOOGLE_CLOUD_PROJECT, or the connector's `project_id`"
            raise FlowmillError("no-model-key", f"there is no project for {target.name}", fix)
        location = target.location or self.settings.environ.get("GOOGLE_CLOUD_LOCATION") or "global"
        return Client(
            vertexai=True, credentials=self._credentials, project=project, location=location, http_options=options
        )

    async def _sign_in(self) -> None:
        """Left to itself, the SDK would fetch the token outside the guarded pool."""
        if self._credentials.valid:
            return
        loop = asyncio.get_running_loop()

        async def fetch(url: str, method: str, body: Any, headers: Any) -> SimpleNamespace:
            request = self.network.session().request(method, url, data=body, headers=headers, allow_redirects=False)
            async with asyncio.timeout(30), request as response:
                return SimpleNamespace(status=response.status, headers=response.headers, data=await response.read())

        def transport(url: str, method: str = "GET", body: Any = None, headers: Any = None, **_: Any) -> Any:
            return asyncio.run_coroutine_threadsafe(fetch(url, method, body, headers), loop).result(timeout=35)

        async with self._signing_in:
            if not self._credentials.valid:
                await asyncio.to_thread(self._credentials.refresh, transport)


def service_account(target: Target, network: Network) -> dict[str, Any]:
    """The target's credential as a mapping. Only the operator's may be a path, or a person's own sign-in."""
    text, kinds = target.key.removeprefix("\ufeff"), ["service_account"]
    try:
        if target.operators_key:
            kinds.append("authorized_user")
        is_path = target.operators_key and not text.startswith("{")
        account = json.loads(Path(text).read_bytes() if is_path else text, strict=False)
    except OSError as error:
        raise _bad_account(f"its file cannot be read ({error.strerror})") from None
    except ValueError:
        raise _bad_account("it is not JSON") from None
    # The other kinds name files to read and programs to run.
    if not isinstance(account, dict) or account.get("type") not in kinds:
        raise _bad_account("its `type` is not service_account")
    if "token_uri" in account:
        network.check(account["token_uri"])
    return account


def _bad_account(why: str) -> FlowmillError:
    fix = "use the whole JSON key file of a service account"
    return FlowmillError("bad-credential", f"the Vertex AI credential cannot be used: {why}", fix)


def parts_of(response: Any) -> list[Any]:
    """What the model said, without its thoughts."""
    return [part for part in response.parts or () if not part.thought]


def read_response(response: Any) -> Answer:
    tokens = Tokens()
    if usage := response.usage_metadata:
        read = (usage.prompt_token_count or 0) + (usage.tool_use_prompt_token_count or 0)
        written = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
        tokens = Tokens(read, written, usage.cached_content_token_count or 0)
    blocked = response.prompt_feedback and response.prompt_feedback.block_reason
    ended = response.candidates and response.candidates[0].finish_reason
    reason = next((each for each in (blocked, ended) if each and not each.name.endswith("_UNSPECIFIED")), None)
    if reason and reason.name not in _FINISHES:
        return Answer(reason.name, "refused", tokens)
    text = "".join(part.text or "" for part in parts_of(response))
    return Answer(text, _FINISHES[reason.name] if reason else None, tokens)


def read_whole(response: Any) -> Answer:
    """Of a reply that was not streamed. It need not say why it ended, unless it is empty."""
    answer = read_response(response)
    return answer._replace(finish=answer.finish or ("stop" if parts_of(response) else None))


def _unless_bad_call(refused: Answer, chat: Chat) -> Answer:
    """Gemini ends its reply at a call that it cannot parse. The model may try again, as after any bad call."""
    if chat.tools and refused.text in _BAD_CALLS:
        return Answer("", "stop", refused.tokens, [new_call(None, MALFORMED, {})])
    return refused


def _gallery(secret: str) -> tuple[str, str]:
    """Templates that declare no variables for a connector count on these being set for the whole platform."""
    return f"TEMP_CONTEXT_VARIABLE_{secret}", f"MACHINA_CONTEXT_VARIABLE_{secret}"


GEMINI = Provider(
    "gemini",
    Gemini,
    "https://generativelanguage.googleapis.com",
    key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY", *_gallery("GOOGLE_GENERATIVE_AI_API_KEY")),
    url_variables=("GOOGLE_GEMINI_BASE_URL",),
    aliases=("ai_studio", "google_ai_studio"),
    makes=("gemini-", "veo-", "text-embedding-00", "text-multilingual-embedding"),
    chat_model="gemini-3.5-flash",
    embedding_model="gemini-embedding-001",
    prices="google",
    owner="google",
    batches="gemini",
    rank=3,
)
VERTEX = GEMINI._replace(
    name="vertex",
    adapter=Vertex,
    url="",
    key_variables=("GOOGLE_APPLICATION_CREDENTIALS", *_gallery("VERTEX_AI_CREDENTIAL")),
    url_variables=("GOOGLE_VERTEX_BASE_URL",),
    project_variables=("GOOGLE_CLOUD_PROJECT", *_gallery("VERTEX_AI_PROJECT_ID")),
    aliases=("vertex_ai",),
    key_field="credential",
    batches="",
    rank=4,
)
PROVIDERS = [GEMINI, VERTEX]
