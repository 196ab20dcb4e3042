"""Google's video command. Veo models run a job that is polled; Omni models answer in one long call."""

from __future__ import annotations

import asyncio
from base64 import b64decode, b64encode
from typing import TYPE_CHECKING, Any, cast

from flowmill.core.caller import Caller
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, Unavailable
from flowmill.models.commands.files import read_pictures, save
from flowmill.models.commands.inputs import number, text
from flowmill.models.commands.media import google_line, nothing_made
from flowmill.models.failures import refusal
from flowmill.models.line import Line
from flowmill.models.provider import Tokens
from flowmill.models.providers.google import GEMINI, Gemini
from flowmill.models.values import ModelChoice

if TYPE_CHECKING:
    from flowmill.models.gateway import Models


async def film(models: Models, choice: ModelChoice, inputs: Values, caller: Caller) -> Values:
    line = google_line(models, choice, "gemini-omni-1.2-flash")
    pictures = await read_pictures(models, inputs, caller)
    seconds = number(inputs, "timeout") or models.settings.model_timeout
    make = _veo if line.target.model.startswith("veo") else _omni
    path = await save(await make(line, inputs, pictures, seconds, caller), "video", ".mp4", inputs, caller)
    return {"video_path": str(path), "filename": path.name}


async def _omni(line: Line, inputs: Values, pictures: list[Values], seconds: float, caller: Caller) -> bytes:
    content = [{"type": "image", **picture, "data": b64encode(picture["data"]).decode()} for picture in pictures]
    content.append({"type": "text", "text": text(inputs, "prompt")})
    wanted = {"type": "video", "delivery": "inline"}
    if ratio := text(inputs, "aspect_ratio", default=""):
        wanted["aspect_ratio"] = ratio
    if duration := number(inputs, "duration_seconds"):
        wanted["duration"] = f"{duration:g}s"
    body = {"input": [{"type": "user_input", "content": content}], "response_format": wanted}

    def tokens(reply: Values) -> Tokens:
        usage = reply.get("usage", {})
        return Tokens(usage.get("total_input_tokens", 0), usage.get("total_output_tokens", 0))

    gemini = cast(Gemini, line.adapter)
    reply = await line.buy(lambda: gemini.interact(body), tokens, caller, timeout=seconds, output="video")
    steps = [step for step in reply.get("steps", ()) if step.get("type") == "model_output"]
    said = [item for step in steps for item in step.get("content", ())]
    if videos := [item["data"] for item in said if item.get("type") == "video" and item.get("data")]:
        return b64decode(videos[-1])
    raise nothing_made(line, "video", "".join(item.get("text", "") for item in said))


async def _veo(line: Line, inputs: Values, pictures: list[Values], seconds: float, caller: Caller) -> bytes:
    model, gemini = line.target.model, cast(Gemini, line.adapter)
    if line.target.provider is GEMINI:
        fix = f"use `provider: vertex_ai`, or route {model} to a Gemini Omni model under `models:` in flowmill.yml"
        raise FlowmillError("model-unusable", "Veo models can only be reached on Vertex AI", fix)
    source: Values = {"prompt": text(inputs, "prompt")}
    if pictures:
        source["image"] = {"image_bytes": pictures[0]["data"], "mime_type": pictures[0]["mime_type"]}
    config = {
        "aspect_ratio": text(inputs, "aspect_ratio", default="") or None,
        "negative_prompt": text(inputs, "negative_prompt", default="") or None,
        "duration_seconds": int(number(inputs, "duration_seconds")) or None,
    }
    interval = number(inputs, "poll_interval") or 10

    def start(sdk: Any) -> Any:
        return sdk.models.generate_videos(model=model, source=source, config=config)

    def poll(sdk: Any) -> Any:
        return sdk.operations.get(job)

    job = await line.buy(lambda: gemini.call(start), lambda _: Tokens(), caller)
    try:
        async with asyncio.timeout(seconds):
            while not job.done:
                await asyncio.sleep(interval)
                job = await line.call(lambda: gemini.call(poll), caller)
    except TimeoutError:
        cause = f"{line.name} had not finished {job.name} after {seconds:g} s"
        raise Unavailable("model-timeout", cause, "raise the task's `timeout` input") from None
    if job.error:
        raise refusal(line.target, 400, str(job.error.get("message")))
    if not (job.response and job.response.generated_videos):
        raise nothing_made(line, "video", "; ".join((job.response and job.response.rai_media_filtered_reasons) or ()))
    return cast(bytes, job.response.generated_videos[0].video.video_bytes)
