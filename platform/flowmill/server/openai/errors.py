"""Failures in OpenAI's shape."""

import os
import re
from collections.abc import Sequence

from flowmill.core.codec import Values
from flowmill.core.problem import Problem
from flowmill.core.run import Run

TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
CODES = {
    "unknown-workflow": "model_not_found",
    "bad-token": "invalid_api_key",
    "overloaded": "rate_limit_exceeded",
    "rate-limited": "rate_limit_exceeded",
    "no-credit": "insufficient_quota",
    "model-not-found": "provider_model_not_found",
}
# The provider's 401 or 404 is no fault of our client's key or model, so it is a 502.
STATUSES = {
    **dict.fromkeys(("model-refused", "model-declined"), 400),
    **dict.fromkeys(("rate-limited", "no-credit"), 429),
    **dict.fromkeys(("provider-down", "provider-unreachable", "stream-broken", "bad-reply", "bad-credential"), 502),
    **dict.fromkeys(("model-not-found", "schema-mismatch", "output-limit"), 502),
    "run-cancelled": 409,
    "model-timeout": 504,
}
CHANGED = Problem(
    "answer-changed",
    "the answer is not the text that was streamed, since the run corrected or replaced it",
    "discard that text, and read the answer from the run's outputs",
)
_PARAMETER = re.compile(r"`([^`]+)`")


def error_body(status: int, problems: Sequence[Problem]) -> Values:
    first = problems[0]
    named = _PARAMETER.match(first.cause) if first.code in ("invalid-value", "unsupported-parameter") else None
    error = {
        "message": "\n".join(map(_message, problems)),
        "type": TYPES.get(status, "invalid_request_error" if status < 500 else "server_error"),
        "param": named and named[1],
        # A run can also fail for lack of a workflow that it calls.
        "code": "server_error" if status == 500 and first.code in CODES else _code(first),
    }
    return {"error": error}


def failure_of(run: Run) -> tuple[int, Problem]:
    """For a run that did not end well."""
    problem = run.error or Problem("run-cancelled", f"run {run.id} was cancelled")
    return STATUSES.get(problem.code, 500), problem


def _message(problem: Problem) -> str:
    where = f"{os.path.basename(problem.at.file)}:{problem.at.line}: " if problem.at else ""
    return where + (f"{problem.cause}; {problem.fix}" if problem.fix else problem.cause)


def _code(problem: Problem) -> str:
    return CODES.get(problem.code) or problem.code.replace("-", "_")
