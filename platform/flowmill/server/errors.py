"""Failures as responses, in the shape of whichever protocol the request was in."""

import logging
from collections.abc import Sequence
from json import JSONDecodeError

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from flowmill.core import problem as errors
from flowmill.core.problem import FlowmillError, Invalid, Problem
from flowmill.server.protocol import Json, Protocol

log = logging.getLogger("flowmill")

STATUSES = {
    errors.Unauthenticated: 401,
    errors.Denied: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.Overloaded: 429,
    errors.Unavailable: 503,
}
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "5"}}
MOST_PROBLEMS = 100


def error_response(protocol: Protocol, error: Exception) -> Response:
    status, problems = explain(protocol, error)
    headers = error.headers if isinstance(error, HTTPException) else None
    return Json(protocol.error_body(status, problems[:MOST_PROBLEMS]), status, headers or HEADERS.get(status))


def explain(protocol: Protocol, error: Exception) -> tuple[int, Sequence[Problem]]:
    if isinstance(error, HTTPException) and isinstance(error.__cause__, FlowmillError):
        error = error.__cause__  # raised while FastAPI read the body
    if isinstance(unread := error.__cause__, JSONDecodeError | UnicodeDecodeError):
        return protocol.invalid_status, [Problem("bad-json", f"the body is not JSON: {unread}", "send JSON, as UTF-8")]
    if isinstance(error, Invalid):
        return protocol.invalid_status, sorted(error.problems, key=lambda problem: problem.severity != "error")
    if isinstance(error, FlowmillError):
        return next((STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES), 400), [error.problem]
    if isinstance(error, RequestValidationError):
        fields = [(".".join(map(str, each["loc"])), each["msg"]) for each in error.errors()]
        return protocol.invalid_status, [Problem("bad-field", f"{field}: {cause}") for field, cause in fields]
    if isinstance(error, HTTPException):
        code = {404: "unknown-route", 405: "wrong-method"}.get(error.status_code, "bad-request")
        return error.status_code, [Problem(code, str(error.detail), "/api/docs lists the routes")]
    if isinstance(error, UnicodeEncodeError):
        return 400, [Problem("not-utf8", "a name or key holds half of a surrogate pair", "send whole characters")]
    log.error("A request failed", exc_info=error)
    return 500, [Problem("internal-error", "the server met an error of its own", "its log has the traceback")]
