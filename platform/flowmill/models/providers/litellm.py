"""Anthropic, and every provider that has no file of its own, through litellm."""

import asyncio
import os
import re
import warnings
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import cache
from typing import Any

from flowmill.core.caller import Caller
from flowmill.core.problem import FlowmillError, nearest
from flowmill.models.failures import refusal, unreachable, unreadable
from flowmill.models.openai_messages import conversation
from flowmill.models.provider import Adapter, Answer, Kind, OnText, Provider, Scores, Target, Tokens, Vectors, providers
from flowmill.models.providers.google import VERTEX, service_account
from flowmill.models.providers.openai import finish_of, read_chunks, read_completion, read_vectors, response_format
from flowmill.models.structured import with_loose_schema
from flowmill.models.values import Chat


@cache
def _import_litellm() -> Any:
    # Read while it is imported. Without them it fetches tables from the web and loads whatever `.env` it finds.
    os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_OFFLINE_MODE="True", LITELLM_MODE="PRODUCTION")
    warnings.filterwarnings("ignore", message=".*using the `ReadOnly` qualifier")  # pydantic, about litellm's types
    import litellm

    module: Any = litellm
    module.telemetry = False
    module.suppress_debug_info = True
    return module


class LiteLLM(Adapter):
    @staticmethod
    def needs_key(target: Target) -> bool:
        """Of the providers that we do not list, only litellm knows."""
        return target.provider.name in providers() and not target.url

    async def open(self, kind: Kind, caller: Caller) -> None:
        target = self.target
        if target.definitions_url:
            # litellm connects outside the guarded pool, and may add credentials that it finds on the machine.
            cause = f"a definition cannot set `base_url` for {target.provider.name}"
            raise FlowmillError("base-url-refused", cause, f"set {target.provider.url_variables[0]} instead")
        self._litellm = await asyncio.to_thread(_import_litellm)
        self._options = await self._access() | {"num_retries": 0, "max_retries": 0, "drop_params": True}

    async def _access(self) -> dict[str, Any]:
        target, environ = self.target, self.settings.environ
        name = target.provider.name
        known = [getattr(provider, "value", provider) for provider in self._litellm.provider_list]
        if name not in known:
            raise FlowmillError(
                "unknown-provider", f"{name!r} is not a provider", nearest(name, {*known, *providers()})
            )
        options = {"model": target.name, "api_key": target.key or None, "api_base": target.url or None}
        extras = _FROM_ENVIRON.get(name, {})
        return options | {option: environ[variable] for option, variable in extras.items() if variable in environ}

    async def chat(self, chat: Chat, on_text: OnText | None) -> Answer:
        if chat.tools:  # litellm may enforce a schema by way of a tool of its own, which the model must then call
            chat = with_loose_schema(chat)
        # An Azure deployment's name does not tell litellm that its model refuses the older word.
        limit = "max_completion_tokens" if self.target.provider.name == "azure" else "max_tokens"
        options = self._options | {
            # Copies, because litellm edits messages and schemas in place.
            **deepcopy(conversation(chat, self.target.name)),
            "response_format": None if chat.schema is None else response_format(deepcopy(chat.schema)),
            "temperature": chat.temperature,
            limit: chat.max_tokens,
            "timeout": 2 * (chat.timeout or self.settings.model_timeout),  # so that the gateway's comes first
        }
        with self._translated():
            if not on_text:
                return read_completion((await self._litellm.acompletion(**options)).model_dump())
            stream = await self._litellm.acompletion(**options, stream=True, stream_options={"include_usage": True})
            try:
                answer = await read_chunks(_dumped(stream), on_text)
            finally:
                await stream.aclose()
        # litellm makes up a `stop` for a stream that just ends. Of one that failed it keeps only some reasons.
        reason = stream.received_finish_reason
        return answer if reason and finish_of(reason) else answer._replace(finish=None)

    async def embed(self, texts: Sequence[str], query: bool) -> Vectors:
        with self._translated():
            return read_vectors((await self._litellm.aembedding(**self._options, input=list(texts))).model_dump())

    async def rerank(self, query: str, texts: Sequence[str]) -> Scores:
        with self._translated():
            reply = await self._litellm.arerank(**self._options, query=query, documents=list(texts), top_n=len(texts))
        tokens = ((reply.meta or {}).get("billed_units") or {}).get("total_tokens") or 0
        return Scores({each["index"]: each["relevance_score"] for each in reply.results or ()}, Tokens(tokens))

    @contextmanager
    def _translated(self) -> Iterator[None]:
        from openai import OpenAIError  # the base of all of litellm's errors

        try:
            yield
        except self._litellm.APIConnectionError as error:
            raise unreachable(self.target, error) from None
        except OpenAIError as error:
            headers = getattr(error, "litellm_response_headers", None)
            raise refusal(self.target, getattr(error, "status_code", 500), str(error), headers) from None
        except (LookupError, TypeError) as error:
            raise unreadable(self.target) from error


class ClaudeOnVertex(LiteLLM):
    @staticmethod
    def needs_key(target: Target) -> bool:
        return True

    async def _access(self) -> dict[str, Any]:
        target = self.target
        account = service_account(target, self.network)
        return {
            "model": f"vertex_ai/{target.model}",
            "api_base": target.url or None,
            "vertex_credentials": account,
            "vertex_project": target.project or account.get("project_id"),
            "vertex_location": target.location or "global",
        }


async def _dumped(stream: Any) -> AsyncIterator[dict[str, Any]]:
    async for chunk in stream:
        yield chunk.model_dump()


def other_provider(name: str) -> Provider:
    """A provider by litellm's name for it. Whether there is one shows at the first call."""
    prefix = re.sub(r"\W", "_", name).upper()
    keys = (f"{prefix}_API_KEY", f"{prefix.replace('_', '')}_API_KEY")
    urls = (f"{prefix}_BASE_URL", f"{prefix}_API_BASE")
    secrets = tuple(variable for variable in _FROM_ENVIRON.get(name, {}).values() if re.search("KEY|TOKEN", variable))
    return Provider(name, LiteLLM, key_variables=keys, url_variables=urls, secret_variables=secrets)


# litellm reads these from the process, but they may also be in the project's `.env`.
_FROM_ENVIRON = {
    "azure": {"api_version": "AZURE_API_VERSION"},
    "bedrock": {
        "aws_access_key_id": "AWS_ACCESS_KEY_ID",
        "aws_secret_access_key": "AWS_SECRET_ACCESS_KEY",
        "aws_session_token": "AWS_SESSION_TOKEN",
        "aws_region_name": "AWS_REGION",
    },
}

PROVIDERS = [
    other_provider("anthropic")._replace(
        makes=("claude-",), chat_model="claude-haiku-4-5", batches="anthropic", rank=2
    ),
    VERTEX._replace(
        name="vertex_anthropic", adapter=ClaudeOnVertex, aliases=(), makes=(), chat_model="", embedding_model=""
    ),
]
