"""A server's refusal, as the error that the server raised."""

import json

import httpx

from flowmill.core import problem as errors
from flowmill.core.problem import FlowmillError, Invalid, Problem

KINDS = {
    401: errors.Unauthenticated,
    403: errors.Denied,
    404: errors.NotFound,
    409: errors.Conflict,
    413: errors.TooLarge,
    429: errors.Overloaded,
    502: errors.Unavailable,
    503: errors.Unavailable,
    504: errors.Unavailable,
}


def error_in(response: httpx.Response, url: str) -> FlowmillError:
    try:
        problems = [Problem.from_view(view) for view in json.loads(response.content)["problems"]]
        first = problems[0]
    except (ValueError, LookupError, TypeError):
        return not_flowmill(response, url)
    if response.status_code == 422:
        return Invalid(problems)
    fix = first.fix
    if response.status_code == 401:
        fix = "set FLOWMILL_API_KEY to a token; on the server's machine, `flowmill users token admin` makes one"
    return KINDS.get(response.status_code, FlowmillError)(first.code, first.cause, fix, first.at)


def not_flowmill(response: httpx.Response, url: str) -> FlowmillError:
    """For an answer from a proxy, or from another program."""
    status = response.status_code
    if response.has_redirect_location:
        cause = f"{url} redirects to {response.headers['location'].partition('/api/')[0][:200]}"
        return FlowmillError("redirected", cause, "a token is not sent on; if you trust that address, use it")
    kind = FlowmillError if status == 404 else KINDS.get(status, FlowmillError)
    cause = f"{url} answered {status} {response.reason_phrase}, and not as Flowmill does"
    return kind("not-flowmill", cause, "check the address, and any proxy before the server")
