"""A stand-in for Google Cloud Storage and Azure, with one bucket that is named `bucket`."""

import re
from hashlib import sha256
from xml.sax.saxutils import escape

from aiohttp import web

DATE = "Fri, 01 Jan 2027 00:00:00 GMT"


class Cloud:
    """The little of both XML protocols that is used."""

    def __init__(self):
        self.files, self.parts = {}, {}

    async def __call__(self, request):
        key, query, body = request.path.removeprefix("/bucket").lstrip("/"), request.query, await request.read()
        if not key:
            return web.Response(text=self.listing(query.get("prefix", ""), azure="restype" in query))
        if "uploads" in query:
            return web.Response(text="<Result><UploadId>1</UploadId></Result>")
        if part := query.get("partNumber") or query.get("blockid"):
            self.parts[part] = body
        elif request.method == "DELETE" and "uploadId" in query:
            self.parts.clear()
        elif request.method == "DELETE":
            del self.files[key]
        elif "uploadId" in query or "comp" in query:
            order = re.findall(r"<(?:PartNumber|Uncommitted)>(.*?)<", body.decode())
            self.files[key] = b"".join(self.parts[each] for each in order)
        elif request.method == "PUT":
            self.files[key] = body
        elif key in self.files:
            content, headers = self.files[key], {"ETag": f'"{self.tag(key)}"', "Last-Modified": DATE}
            if "Range" not in request.headers:
                return web.Response(body=content, headers=headers)
            part = request.http_range
            headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{len(content)}"
            return web.Response(status=206, body=content[part], headers=headers)
        else:
            return web.Response(status=404)
        return web.Response(text="<Result><ETag>1</ETag></Result>", headers={"ETag": "1"})

    def tag(self, key):
        return sha256(self.files[key]).hexdigest()

    def listing(self, prefix, azure):
        entry = (
            "<Blob><Name>{0}</Name><Properties><Last-Modified>{3}</Last-Modified><Etag>{1}</Etag>"
            "<Content-Length>{2}</Content-Length><Content-Type>a/b</Content-Type></Properties></Blob>"
            if azure
            else '<Contents><Key>{0}</Key><ETag>"{1}"</ETag><Size>{2}</Size>'
            "<LastModified>2027-01-01T00:00:00Z</LastModified></Contents>"
        )
        keys = [key for key in self.files if key.startswith(prefix)]
        entries = "".join(entry.format(escape(key), self.tag(key), len(self.files[key]), DATE) for key in keys)
        return f"<Result><Blobs>{entries}</Blobs></Result>" if azure else f"<Result>{entries}</Result>"
