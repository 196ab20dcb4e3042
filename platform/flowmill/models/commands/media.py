"""Google's search, speech and image commands."""

from __future__ import annotations

import mimetypes
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, cast

from flowmill.core.caller import Caller
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.models.asking import whole_text
from flowmill.models.commands.files import as_wave, read_pictures, save
from flowmill.models.commands.inputs import number, text
from flowmill.models.line import Line
from flowmill.models.providers.google import GEMINI, Gemini, parts_of, read_response, read_whole
from flowmill.models.values import ModelChoice

if TYPE_CHECKING:
    from flowmill.models.gateway import Models


async def search(models: Models, choice: ModelChoice, inputs: Values, caller: Caller) -> Values:
    query = text(inputs, "search_query", "query", "prompt")
    question = query
    if days := number(inputs, "recency_days"):
        since = datetime.now(UTC) - timedelta(days=min(days, 36500))
        question += f"\n\nUse only sources published on or after {since:%Y-%m-%d}."
    line = google_line(models, choice, GEMINI.chat_model)
    response = await _generate(line, question, {"tools": [{"google_search": {}}]}, inputs, caller)
    grounding = response.candidates[0].grounding_metadata if response.candidates else None
    pages = [chunk.web for chunk in (grounding and grounding.grounding_chunks) or () if chunk.web]
    return {
        "query": query,
        "answer": read_response(response).text,
        "search_results": [{"title": page.title or "", "url": page.uri or ""} for page in pages],
        "grounding_metadata": grounding.model_dump(mode="json", exclude_none=True) if grounding else {},
    }


async def speak(models: Models, choice: ModelChoice, inputs: Values, caller: Caller) -> Values:
    words, style = text(inputs, "text"), text(inputs, "prompt", default="")
    speech = {
        "voice_config": {"prebuilt_voice_config": {"voice_name": text(inputs, "voice_name", default="Kore")}},
        "language_code": text(inputs, "language_code", default="") or None,
    }
    line = google_line(models, choice, "gemini-3.8-flash-tts")
    config = {"response_modalities": ["AUDIO"], "speech_config": speech}
    response = await _generate(line, f"{style}: {words}" if style else words, config, inputs, caller, "audio")
    blobs = _blobs(line, response, "audio")
    sound = b"".join(blob.data for blob in blobs)
    if not sound.startswith(b"RIFF"):
        sound = as_wave(sound, blobs[0].mime_type)
    return {"file_path": str(await save(sound, "speech", ".wav", inputs, caller))}


async def draw(models: Models, choice: ModelChoice, inputs: Values, caller: Caller) -> Values:
    prompt = text(inputs, "prompt")
    pictures = [{"inline_data": picture} for picture in await read_pictures(models, inputs, caller)]
    config: Values = {"response_modalities": ["TEXT", "IMAGE"]}
    if ratio := text(inputs, "aspect_ratio", default=""):
        config["image_config"] = {"aspect_ratio": ratio}
    line = google_line(models, choice, "gemini-3.1-flash-image-preview")
    contents = [{"role": "user", "parts": [*pictures, {"text": prompt}]}]
    image = _blobs(line, await _generate(line, contents, config, inputs, caller, "image"), "image")[-1]
    path = await save(image.data, "image", mimetypes.guess_extension(image.mime_type) or ".png", inputs, caller)
    return {"image_path": str(path), "full_filepath": str(path), "filename": path.name, "final_filename": path.name}


def google_line(models: Models, choice: ModelChoice, usual: str) -> Line:
    """The `model` setting does not apply: it names a model for prompts, which cannot do these jobs."""
    model = choice.model or usual
    line = models.line(replace(choice, model=model), "chat", overridable=False)
    if not isinstance(line.adapter, Gemini):
        cause = f"only Google's models have this command, and {line.name} is not one"
        raise FlowmillError("model-unusable", cause, "name a Gemini model, or change its route under `models:`")
    return line


async def _generate(line: Line, contents: Any, config: Values, inputs: Values, caller: Caller, output: str = "") -> Any:
    gemini = cast(Gemini, line.adapter)
    response = await line.buy(
        lambda: gemini.generate(contents, config),
        lambda response: read_response(response).tokens,
        caller,
        timeout=number(inputs, "timeout"),
        output=output,
    )
    whole_text(line, read_whole(response), caller)
    return response


def _blobs(line: Line, response: Any, kind: str) -> list[Any]:
    blobs = [part.inline_data for part in parts_of(response) if part.inline_data and part.inline_data.data]
    if found := [blob for blob in blobs if (blob.mime_type or "").startswith(kind)]:
        return found
    raise nothing_made(line, kind, read_response(response).text)


def nothing_made(line: Line, kind: str, said: str) -> FlowmillError:
    cause = f"{line.name} returned no {kind}: {said[:300] or 'it gave no reason'}"
    return FlowmillError("model-declined", cause, f"reword the prompt, and check that this model makes {kind}")
