"""obstore's failures, put into words. Its own text is not passed on, since URLs in it may be signed."""

import re

from obstore import exceptions

from flowmill.core.problem import Denied, FlowmillError, NotFound, Unavailable
from flowmill.files.remote.host import Connection, unreachable
from flowmill.files.source import already_there

FAILURES = (exceptions.BaseError, OSError, ValueError)
_STATUS = {
    FileNotFoundError: 404,
    exceptions.NotFoundError: 404,
    exceptions.PermissionDeniedError: 403,
    exceptions.UnauthenticatedError: 401,
}
_WRONG_KEYS = {
    "InvalidAccessKeyId": "the access key is not known there",
    "SignatureDoesNotMatch": "the secret key is wrong",
    "AuthenticationFailed": "the key or token is wrong",
    "ExpiredToken": "the session token has expired",
    "InvalidToken": "the session token is wrong",
    "InvalidTokenId": "the session token is wrong",
}
_ARCHIVED = ("it is archived", "restore it to a class or tier that can be read")
# These come as a 403 or a 409, and would be taken for a missing right or for a name that is taken.
_OBSTACLES = {
    "InvalidObjectState": _ARCHIVED,
    "BlobArchived": _ARCHIVED,
    "BlobBeingRehydrated": ("it is still on its way out of the archive", "try again in some hours"),
    "RequestTimeTooSkewed": ("this machine's clock is too far from the server's", "set the clock"),
}
_TAKEN = ("", "PreconditionFailed", "ConditionalRequestConflict", "BlobAlreadyExists", "ConditionNotMet")
_WRONG_REGION = ("AuthorizationHeaderMalformed", "PermanentRedirect", "IllegalLocationConstraintException")


def explain(error: Exception, verb: str, root: str, key: str, connection: Connection) -> FlowmillError:
    """`verb` is what was tried: list, read, write, delete or create."""
    text, url, endpoint = str(error), f"{root}/{key}", connection.endpoint
    code = _first(r"<Code>(\w+)</Code>", text)
    status = _STATUS.get(type(error)) or int(_first(r"status code: (\d{3})", text) or 0)
    if code in ("NoSuchBucket", "ContainerNotFound", "InvalidBucketName") or (status == 404 and verb == "list"):
        return NotFound("bucket-not-found", f"there is no {root} at {endpoint}", "check its name and the endpoint")
    if code in _OBSTACLES:
        why, fix = _OBSTACLES[code]
        return FlowmillError("storage-refused", f"{endpoint} refused to {verb} {url}: {why}", fix)
    # obstore raises this for every 409.
    if isinstance(error, exceptions.AlreadyExistsError) and verb == "write" and code in _TAKEN:
        return already_there(url)
    if code in _WRONG_REGION or "redirect without LOCATION" in text:
        region = _first(r"<Region>([\w-]+)</Region>", text) or "the bucket's region"
        fix = f"set `region` to {region} in the context-variables of {root}"
        return FlowmillError("wrong-region", f"{root} is not in the region that was tried", fix)
    if code in _WRONG_KEYS:
        cause = f"{endpoint} refused {connection.signer}: {_WRONG_KEYS[code]}"
        return Denied("storage-denied", cause, connection.how_to_sign)
    if status in (401, 403) and not connection.signer:
        cause = f"no credentials were found for {root}, and without any it is not allowed to {verb} {url}"
        return Denied("storage-denied", cause, connection.how_to_sign)
    if status in (401, 403):
        cause = f"{connection.signer} may not {verb} {url} at {endpoint} ({code or status})"
        return Denied(
            "storage-denied", cause, f"check the bucket's name and the keys, and give them the right to {verb}"
        )
    if status == 404:
        return NotFound("file-not-found", f"there is no {url} at {endpoint}", "check the bucket and the key")
    if "empty path segment" in text or "illegal character sequence" in text:
        return bad_key(f"a key under {url}")
    if 400 <= status < 500 and status not in (408, 409, 416, 429) and code != "RequestTimeout":
        cause = f"{endpoint} refused to {verb} {url} ({code or status})"
        return FlowmillError("storage-refused", cause, "check the name, and that the endpoint is the storage's API")
    if status:
        cause = f"{endpoint} failed to {verb} {url} ({code or status})"
        return Unavailable("storage-unavailable", cause, "try again later")
    reason = _first(r"(?i)(connection refused|timed ?out|dns error|certificate|token request)", text).lower()
    return unreachable(endpoint, f"no usable answer came to a request to {verb} {url}{reason and f' ({reason})'}")


def bad_key(subject: str) -> FlowmillError:
    cause = f"{subject} has two slashes in a row, a part that is `.` or `..`, or a control character"
    return FlowmillError("bad-key", cause, "use a name without them")


def _first(pattern: str, text: str) -> str:
    found = re.search(pattern, text)
    return found[1] if found else ""
