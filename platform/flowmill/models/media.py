"""Pictures and PDFs that a model is shown."""

from base64 import b64encode
from io import BytesIO
from typing import NamedTuple

from flowmill.core.problem import FlowmillError

PDF = "application/pdf"
_PICTURES = {"PNG": "image/png", "JPEG": "image/jpeg", "MPO": "image/jpeg", "WEBP": "image/webp", "GIF": "image/gif"}


class Media(NamedTuple):
    name: str
    media_type: str
    data: bytes
    pages: int = 1

    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{b64encode(self.data).decode()}"


def read_media(name: str, data: bytes) -> Media:
    """By its content, whatever its name. It may be slow, so call it off the event loop."""
    try:
        if b"%PDF-" in data[:1024]:
            from pypdf import PdfReader

            return Media(name, PDF, data, len(PdfReader(BytesIO(data)).pages))
        from PIL import Image

        picture = Image.open(BytesIO(data), formats=["PNG", "JPEG", "WEBP", "GIF"])
        return Media(name, _PICTURES[str(picture.format)], data)
    except Exception:  # a damaged file can raise nearly anything in either library
        cause = f"{name} is not a picture or a PDF that can be read"
        fix = "attach PNG, JPEG, WebP, GIF, or a PDF with no password; give text as an input"
        raise FlowmillError("bad-attachment", cause, fix) from None
