"""Google's search, speech, image and video commands. What they make is saved in the run's folder."""

from __future__ import annotations

import asyncio
import io
import mimetypes
import re
import wave
from base64 import b64decode
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, cast

from flowmill.core.caller import Caller
from flowmill.core.codec import Values
from flowmill.core.ids import new_id
from flowmill.core.problem import FlowmillError, Unavailable
from flowmill.models.asking import whole_text
from flowmill.models.failures import refusal
from flowmill.models.inputs import items, number, text
from flowmill.models.line import Line
from flowmill.models.provider import Tokens
from flowmill.models.providers.google import GEMINI, Gemini, parts_of, read_response
from flowmill.models.values import ModelChoice

if TYPE_CHECKING:
    from flowmill.models.gateway import Models

_MOST_IMAGE_BYTES = 20 * 2**20


async def search(models: Models, choice: ModelChoice, inputs: Values, caller: Caller) -> Values:
    query = text(inputs, "search_query", "query", "prompt")
    question = query
    if days := number(inputs, "recency_days"):
        since = datetime.now(UTC) - timedelta(days=min(days, 36500))
        question += f"\n\nUse only sources published on or after {since:%Y-%m-%d}."
    line = _line(models, choice, GEMINI.chat_model)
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
    line = _line(models, choice, "gemini-3.8-flash-tts")
    config = {"response_modalities": ["AUDIO"], "speech_config": speech}
    response = await _generate(line, f"{style}: {words}" if style else words, config, inputs, caller, "audio")
    blobs = _blobs(line, response, "audio")
    sound = b"".join(blob.data for blob in blobs)
    if not sound.startswith(b"RIFF"):
        sound = _as_wave(sound, blobs[0].mime_type)
    return {"file_path": str(await _save(sound, "speech", ".wav", inputs, caller))}


async def draw(models: Models, choice: ModelChoice, inputs: Values, caller: Caller) -> Values:
    prompt = text(inputs, "prompt")
    pictures = [{"inline_data": picture} for picture in await _pictures(models, inputs, caller)]
    config: Values = {"response_modalities": ["TEXT", "IMAGE"]}
    if ratio := text(inputs, "aspect_ratio", default=""):
        config["image_config"] = {"aspect_ratio": ratio}
    line = _line(models, choice, "gemini-3.1-flash-image-preview")
    contents = [{"role": "user", "parts": [*pictures, {"text": prompt}]}]
    image = _blobs(line, await _generate(line, contents, config, inputs, caller, "image"), "image")[-1]
    path = await _save(image.data, "image", mimetypes.guess_extension(image.mime_type) or ".png", inputs, caller)
    return {"image_path": str(path), "full_filepath": str(path), "filename": path.name, "final_filename": path.name}


async def film(models: Models, choice: ModelChoice, inputs: Values, caller: Caller) -> Values:
    source: Values = {"prompt": text(inputs, "prompt")}
    for picture in (await _pictures(models, inputs, caller))[:1]:
        source["image"] = {"image_bytes": picture["data"], "mime_type": picture["mime_type"]}
    config = {
        "aspect_ratio": text(inputs, "aspect_ratio", default="") or None,
        "negative_prompt": text(inputs, "negative_prompt", default="") or None,
        "duration_seconds": int(number(inputs, "duration_seconds")) or None,
    }
    interval = number(inputs, "poll_interval") or 10
    seconds = number(inputs, "timeout") or models.settings.model_timeout
    line = _line(models, choice, "veo-3.1-generate-001")
    model = line.target.model

    job = await _call(line, lambda sdk: sdk.models.generate_videos(model=model, source=source, config=config), caller)
    await line.spend(Tokens(), caller)
    try:
        async with asyncio.timeout(seconds):
            while not job.done:
                await asyncio.sleep(interval)
                job = await _call(line, lambda sdk, job=job: sdk.operations.get(job), caller)
    except TimeoutError:
        cause = f"{line.name} had not finished {job.name} after {seconds:g} s"
        raise Unavailable("model-timeout", cause, "raise the task's `timeout` input") from None
    if job.error:
        raise refusal(line.target, 400, str(job.error.get("message")))
    if not (job.response and job.response.generated_videos):
        raise _nothing(line, "video", "; ".join((job.response and job.response.rai_media_filtered_reasons) or ()))
    video = job.response.generated_videos[0].video
    data = video.video_bytes or await _call(line, lambda sdk: sdk.files.download(file=video.uri), caller)
    path = await _save(data, "video", ".mp4", inputs, caller)
    return {"video_path": str(path), "filename": path.name}


def _line(models: Models, choice: ModelChoice, usual: str) -> Line:
    """The `model` setting does not apply: it names a model for prompts, which cannot do these jobs."""
    model = choice.model or usual
    line = models.line(replace(choice, model=model), "chat", overridable=False)
    if not isinstance(line.adapter, Gemini):
        cause = f"only Google's models have this command, and {line.name} is not one"
        raise FlowmillError("model-unusable", cause, "name a Gemini model, or change its route under `models:`")
    return line


async def _call(line: Line, request: Any, caller: Caller) -> Any:
    return await line.call(lambda: cast(Gemini, line.adapter).call(request), caller)


async def _generate(line: Line, contents: Any, config: Values, inputs: Values, caller: Caller, output: str = "") -> Any:
    gemini = cast(Gemini, line.adapter)
    response = await line.call(lambda: gemini.generate(contents, config), caller, number(inputs, "timeout"))
    answer = read_response(response)
    await line.spend(answer.tokens, caller, output)
    whole_text(line, answer._replace(finish=answer.finish or "stop"), caller)
    return response


def _blobs(line: Line, response: Any, kind: str) -> list[Any]:
    blobs = [part.inline_data for part in parts_of(response) if part.inline_data and part.inline_data.data]
    if found := [blob for blob in blobs if (blob.mime_type or "").startswith(kind)]:
        return found
    raise _nothing(line, kind, read_response(response).text)


def _nothing(line: Line, kind: str, said: str) -> FlowmillError:
    cause = f"{line.name} returned no {kind}: {said[:300] or 'it gave no reason'}"
    return FlowmillError("model-declined", cause, f"reword the prompt, and check that this model makes {kind}")


async def _pictures(models: Models, inputs: Values, caller: Caller) -> list[Values]:
    """The input images: paths or URLs under `image_path`, `image_path_N` and `image_paths`, and `images_base64`."""
    names = [name for name in inputs if re.fullmatch(r"image_path(s|_\d+)?", name)]
    found = [await _read(models, str(place), caller) for name in names for place in items(inputs, name) if place]
    try:
        found += [b64decode(str(each).rpartition(",")[2]) for each in items(inputs, "images_base64") if each]
    except ValueError:
        raise FlowmillError("bad-input", "an item of `images_base64` is not base64", "pass the encoded image") from None
    return [{"data": data, "mime_type": _image_type(data)} for data in found]


async def _read(models: Models, place: str, caller: Caller) -> bytes:
    from aiohttp import ClientError

    from flowmill.files.local import readable_path

    def read_file() -> bytes:
        with readable_path(place, models.settings, caller).open("rb") as file:
            return file.read(_MOST_IMAGE_BYTES + 1)

    try:
        if place.startswith(("http://", "https://")):
            data = bytearray()
            async with asyncio.timeout(60), models.network.session().get(place, raise_for_status=True) as response:
                while len(data) <= _MOST_IMAGE_BYTES and (piece := await response.content.readany()):
                    data += piece
        else:
            data = bytearray(await asyncio.to_thread(read_file))
    except (OSError, ClientError) as error:
        cause = f"the image {place} could not be read: {str(error) or 'it took too long'}"
        raise FlowmillError("bad-input", cause, "check its path or URL") from None
    if len(data) > _MOST_IMAGE_BYTES:
        raise FlowmillError("bad-input", f"the image {place} is over 20 MB", "use a smaller one")
    return bytes(data)


def _image_type(data: bytes) -> str:
    from PIL import Image

    try:
        return Image.open(io.BytesIO(data)).get_format_mimetype() or "image/png"
    except (OSError, Image.DecompressionBombError):
        raise FlowmillError("bad-input", "an input image is not a picture", "use PNG, JPEG or WebP") from None


def _as_wave(samples: bytes, mime_type: str) -> bytes:
    """Gemini speaks in bare 16-bit mono samples, which no player opens."""
    rate = re.search(r"rate=(\d+)", mime_type)
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, int(rate[1]) if rate else 24000, 0, "NONE", ""))
        file.writeframes(samples)
    return buffer.getvalue()


async def _save(data: bytes, kind: str, suffix: str, inputs: Values, caller: Caller) -> Path:
    """`output_path` only lends its name, and the id keeps the items of a loop from overwriting each other."""
    stem = re.sub(r"[^\w-]+", "-", PurePath(text(inputs, "output_path", "image_id", default=kind)).stem)[:50]
    path = caller.folder() / f"{stem}-{new_id()}{suffix}"
    await asyncio.to_thread(path.write_bytes, data)
    return path


COMMANDS = {
    "invoke_search": search,
    "invoke_tts": speak,
    "invoke_image": draw,
    "generate_image": draw,
    "edit_image": draw,
    "invoke_video": film,
}
