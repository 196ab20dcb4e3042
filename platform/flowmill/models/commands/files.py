"""The pictures that commands are given, and the files that they make."""

from __future__ import annotations

import asyncio
import io
import re
import wave
from base64 import b64decode
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from flowmill.core.caller import Caller
from flowmill.core.codec import Values
from flowmill.core.ids import new_id
from flowmill.core.problem import FlowmillError
from flowmill.models.commands.inputs import items, text

if TYPE_CHECKING:
    from flowmill.models.gateway import Models

_MOST_IMAGE_BYTES = 20 * 2**20


def picture_places(inputs: Values) -> list[str]:
    names = [name for name in inputs if re.fullmatch(r"image_path(s|_\d+)?", name)]
    return [str(place) for name in names for place in items(inputs, name) if place]


def is_web(place: str) -> bool:
    return place.startswith(("http://", "https://"))


async def read_pictures(models: Models, inputs: Values, caller: Caller) -> list[Values]:
    """The input images: paths or URLs under `image_path`, `image_path_N` and `image_paths`, and `images_base64`."""
    found = [await _read(models, place, caller) for place in picture_places(inputs)]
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
        if is_web(place):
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


def as_wave(samples: bytes, mime_type: str) -> bytes:
    """Gemini speaks in bare 16-bit mono samples, which no player opens."""
    rate = re.search(r"rate=(\d+)", mime_type)
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, int(rate[1]) if rate else 24000, 0, "NONE", ""))
        file.writeframes(samples)
    return buffer.getvalue()


async def save(data: bytes, kind: str, suffix: str, inputs: Values, caller: Caller) -> Path:
    """`output_path` only lends its name, and the id keeps the items of a loop from overwriting each other."""
    stem = re.sub(r"[^\w-]+", "-", PurePath(text(inputs, "output_path", "image_id", default=kind)).stem)[:50]
    path = caller.folder() / f"{stem}-{new_id()}{suffix}"
    await asyncio.to_thread(path.write_bytes, data)
    return path
