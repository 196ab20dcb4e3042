"""The scripted provider's wire formats. Each reads a request, and writes a whole reply, a stream or an error."""

import json
import re
import struct
from base64 import b64encode
from http import HTTPStatus

from aiohttp import web

from tests.support.provider_samples import PNG, SILENCE, VIDEO

SIGNATURE = b64encode(b"signed thoughts").decode()
JSON_TOOL = "json_tool_call"


def find(path):
    if path.endswith(("/chat/completions", "/embeddings")):
        return OpenAI
    if path.endswith(("/messages", "awPredict")):
        return Anthropic
    if path.endswith("/interactions"):
        return Interactions
    return Google if re.search(r"/models/[^/]+:\w+$", path) else None


def side_door(path):
    """Requests that are not calls to a model: the list of models, and a video's progress."""
    if path == "/v1/models":
        return web.json_response({"object": "list", "data": [{"id": "test-model", "object": "model"}]})
    if path.endswith(":fetchPredictOperation"):
        video = {"bytesBase64Encoded": b64encode(VIDEO).decode(), "mimeType": "video/mp4"}
        return web.json_response({"name": path, "done": True, "response": {"videos": [video]}})
    return None


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or ())


def _pieces(text):
    return re.findall(r"\S+\s*|\s+", text)


def _arguments(given):
    return given if isinstance(given, str) else json.dumps(given)


def _numbered(request, say):
    return [(f"call_{number}", *call) for number, call in enumerate(say.calls, len(request.results))]


def _event(data):
    return f"data: {json.dumps(data)}\n\n"


def _complaint(say):
    return say.content or (HTTPStatus(say.status).phrase if say.status < 512 else "Overloaded")


class OpenAI:
    @staticmethod
    def read(path, body):
        common = {"protocol": "openai", "model": body["model"]}
        if path.endswith("/embeddings"):
            texts = body["input"]
            return common | {"kind": "embedding", "texts": [texts] if isinstance(texts, str) else texts}
        tools = [] if body.get("tool_choice") == "none" else [each["function"] for each in body.get("tools", ())]
        return common | {
            "kind": "chat",
            "tools": {tool["name"]: tool["parameters"] for tool in tools},
            "results": [each["content"] for each in body["messages"] if each["role"] == "tool"],
            "messages": [{"role": each["role"], "content": _text(each.get("content"))} for each in body["messages"]],
            "schema": (body.get("response_format") or {}).get("json_schema", {}).get("schema"),
            "temperature": body.get("temperature"),
            "max_tokens": body.get("max_tokens") or body.get("max_completion_tokens"),
            "stream": bool(body.get("stream")),
        }

    @staticmethod
    def error(say):
        return {"error": {"message": _complaint(say), "type": say.code, "code": say.code, "param": None}}

    @classmethod
    def whole(cls, request, say):
        if request.kind == "embedding":
            vectors = say.vectors
            if request.body.get("encoding_format") == "base64":
                vectors = [b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode() for vector in vectors]
            # Last first: only `index` promises the order.
            data = [{"object": "embedding", "index": i, "embedding": each} for i, each in enumerate(vectors)][::-1]
            usage = {"prompt_tokens": say.tokens[0], "total_tokens": say.tokens[0]}
            return {"object": "list", "model": request.model, "data": data, "usage": usage}
        choice = {"index": 0, "message": {"role": "assistant", "content": say.content or None}, **cls._finish(say)}
        if say.calls:
            choice["message"]["tool_calls"] = cls._calls(request, say)
        return {**cls._head(request), "object": "chat.completion", "choices": [choice], "usage": cls._usage(say)}

    @classmethod
    def events(cls, request, say):
        head = {**cls._head(request), "object": "chat.completion.chunk"}
        for piece in _pieces(say.content):
            yield _event({**head, "choices": [{"index": 0, "delta": {"content": piece}, "finish_reason": None}]})
        for index, call in enumerate(cls._calls(request, say)):
            name, arguments = call["function"].values()
            for piece in [
                call | {"function": {"name": name}},
                *({"function": {"arguments": each}} for each in arguments),
            ]:
                yield _event({**head, "choices": [{"index": 0, "delta": {"tool_calls": [piece | {"index": index}]}}]})
        if say.finish:
            yield _event({**head, "choices": [{"index": 0, "delta": {}, **cls._finish(say)}]})
            if request.body.get("stream_options"):
                yield _event({**head, "choices": [], "usage": cls._usage(say)})
            yield "data: [DONE]\n\n"

    @staticmethod
    def _calls(request, say):
        return [
            {"id": id, "type": "function", "function": {"name": name, "arguments": _arguments(arguments)}}
            for id, name, arguments in _numbered(request, say)
        ]

    @staticmethod
    def _head(request):
        return {"id": "chatcmpl-test", "created": 1, "model": request.model}

    @staticmethod
    def _finish(say):
        if say.calls and say.finish == "stop":
            return {"finish_reason": "tool_calls"}
        return {"finish_reason": "content_filter" if say.finish == "refused" else say.finish}

    @staticmethod
    def _usage(say):
        return {"prompt_tokens": say.tokens[0], "completion_tokens": say.tokens[1], "total_tokens": sum(say.tokens)}


class Google:
    @staticmethod
    def read(path, body):
        model, method = path.rpartition("/")[2].split(":")
        common = {"protocol": "vertex" if "/projects/" in path else "gemini", "model": model}
        if method == "predictLongRunning":
            return common | {"kind": "video", "messages": [{"role": "user", "content": body["instances"][0]["prompt"]}]}
        if method == "predict":
            return common | {"kind": "embedding", "texts": [each["content"] for each in body["instances"]]}
        if method in ("batchEmbedContents", "embedContent"):
            texts = [_text(each["content"]["parts"]) for each in body.get("requests", [body])]
            return common | {"kind": "embedding", "texts": texts}

        config = body.get("generationConfig", {})
        turns = [{**body["systemInstruction"], "role": "system"}] if "systemInstruction" in body else []
        modalities = config.get("responseModalities", ())
        kind = "speech" if "AUDIO" in modalities else "image" if "IMAGE" in modalities else "chat"
        closed = body.get("toolConfig", {}).get("functionCallingConfig", {}).get("mode") == "NONE"
        tools = (
            [] if closed else [each for tool in body.get("tools", ()) for each in tool.get("functionDeclarations", ())]
        )
        parts = [part for turn in body["contents"] for part in turn["parts"]]
        return common | {
            "tools": {
                each["name"]: each.get("parametersJsonSchema", each.get("parameters_json_schema")) for each in tools
            },
            "results": [part["functionResponse"]["response"]["output"] for part in parts if "functionResponse" in part],
            "kind": "search" if any("googleSearch" in tool for tool in body.get("tools", ())) else kind,
            "messages": [
                {"role": turn["role"].replace("model", "assistant"), "content": _text(turn["parts"])}
                for turn in turns + body["contents"]
            ],
            "schema": config.get("responseJsonSchema"),
            "temperature": config.get("temperature"),
            "max_tokens": config.get("maxOutputTokens"),
            "stream": method == "streamGenerateContent",
        }

    @staticmethod
    def error(say):
        return {"error": {"code": say.status, "message": _complaint(say), "status": say.code or "UNKNOWN"}}

    @classmethod
    def whole(cls, request, say):
        if request.kind == "video":
            return {"name": request.path.split("/", 2)[2].split(":")[0] + "/operations/film"}
        if request.path.endswith(":predict"):
            statistics = {"token_count": say.tokens[0] // len(request.texts), "truncated": False}
            return {"predictions": [{"embeddings": {"values": each, "statistics": statistics}} for each in say.vectors]}
        if request.path.endswith(":embedContent"):
            return {"embedding": {"values": say.vectors[0]}}
        if request.kind == "embedding":
            return {"embeddings": [{"values": each} for each in say.vectors]}

        parts, more = [{"text": say.content}] if say.content else [], {}
        if media := {"speech": ("audio/L16;codec=pcm;rate=24000", SILENCE), "image": ("image/png", PNG)}.get(
            request.kind
        ):
            parts = [{"inlineData": {"mimeType": media[0], "data": b64encode(media[1]).decode()}}]
        if request.kind == "search":
            source = {"web": {"title": "Example", "uri": "https://example.com/source"}}
            more = {"groundingMetadata": {"groundingChunks": [source], "webSearchQueries": [request.user]}}
        return cls._last(say, parts, more)

    @classmethod
    def events(cls, request, say):
        for piece in _pieces(say.content):
            yield _event({"candidates": [{"content": {"role": "model", "parts": [{"text": piece}]}}]})
        if say.finish:
            yield _event(cls._last(say, [], {}))

    @staticmethod
    def _last(say, parts, more):
        calls = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in say.calls]
        parts = parts + [call | {"thoughtSignature": SIGNATURE} for call in calls[:1]] + calls[1:]
        reason = {"stop": "STOP", "length": "MAX_TOKENS", "refused": "SAFETY"}.get(say.finish, say.finish)
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason, **more}],
            "usageMetadata": {"promptTokenCount": say.tokens[0], "candidatesTokenCount": say.tokens[1]},
        }


class Interactions(Google):
    """Google's newer protocol, as far as video needs it."""

    @staticmethod
    def read(path, body):
        return {
            "protocol": "vertex" if "/projects/" in path else "gemini",
            "kind": "video",
            "model": body["model"],
            "messages": [{"role": "user", "content": _text(step["content"])} for step in body["input"]],
        }

    @staticmethod
    def whole(request, say):
        video = {"type": "video", "mime_type": "video/mp4", "data": b64encode(VIDEO).decode()}
        return {
            "id": "film",
            "status": "completed",
            "steps": [{"type": "model_output", "content": [video]}],
            "usage": {"total_input_tokens": say.tokens[0], "total_output_tokens": say.tokens[1]},
        }


class Anthropic:
    """A schema comes as an output format or, from older clients, as a tool that must be called."""

    @staticmethod
    def read(path, body):
        turns = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        output = body.get("output_config", {}).get("format") or body.get("output_format") or {}
        tools = {tool["name"]: tool["input_schema"] for tool in body.get("tools", ())}
        schema = tools.pop(JSON_TOOL, output.get("schema"))
        blocks = [block for turn in body["messages"] if isinstance(turn["content"], list) for block in turn["content"]]
        return {
            "protocol": "anthropic",
            "tools": {} if body.get("tool_choice", {}).get("type") == "none" else tools,
            "results": [_text(block["content"]) for block in blocks if block["type"] == "tool_result"],
            "kind": "chat",
            "model": body.get("model") or path.rpartition("/")[2].split(":")[0],
            "messages": [
                {"role": turn["role"], "content": _text(turn["content"])} for turn in turns + body["messages"]
            ],
            "schema": schema,
            "temperature": body.get("temperature"),
            "max_tokens": body.get("max_tokens"),
            "stream": bool(body.get("stream")),
        }

    @staticmethod
    def error(say):
        return {"type": "error", "error": {"type": say.code or "api_error", "message": _complaint(say)}}

    @staticmethod
    def whole(request, say):
        block = {"type": "text", "text": say.content}
        if request.schema and request.body.get("tools") and say.finish == "stop" and say.content.startswith("{"):
            block = {"type": "tool_use", "id": "toolu_1", "name": JSON_TOOL, "input": json.loads(say.content)}
        calls = [
            {"type": "tool_use", "id": id, "name": name, "input": given} for id, name, given in _numbered(request, say)
        ]
        stop = "tool_use" if calls else "end_turn"
        return {
            "id": "msg_test",
            "type": "message",
            "role": "assistant",
            "model": request.model,
            "content": [block, *calls] if say.content else calls,
            "stop_reason": {"stop": stop, "length": "max_tokens", "refused": "refusal"}.get(say.finish),
            "usage": {"input_tokens": say.tokens[0], "output_tokens": say.tokens[1]},
        }

    @classmethod
    def events(cls, request, say):
        def event(kind, **data):
            return f"event: {kind}\n" + _event({"type": kind, **data})

        whole = cls.whole(request, say)
        yield event("message_start", message=whole | {"content": [], "stop_reason": None})
        yield event("content_block_start", index=0, content_block={"type": "text", "text": ""})
        for piece in _pieces(say.content):
            yield event("content_block_delta", index=0, delta={"type": "text_delta", "text": piece})
        if say.finish:
            yield event("content_block_stop", index=0)
            for index, (id, name, arguments) in enumerate(_numbered(request, say), 1):
                block = {"type": "tool_use", "id": id, "name": name, "input": {}}
                yield event("content_block_start", index=index, content_block=block)
                for piece in _pieces(_arguments(arguments)):
                    yield event(
                        "content_block_delta", index=index, delta={"type": "input_json_delta", "partial_json": piece}
                    )
                yield event("content_block_stop", index=index)
            yield event("message_delta", delta={"stop_reason": whole["stop_reason"]}, usage=whole["usage"])
            yield event("message_stop")
