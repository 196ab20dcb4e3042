"""A provider's refusals, sorted by what the user or the gateway should do next."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress

from flowmill.core.problem import FlowmillError, Unavailable
from flowmill.models.provider import Target

_NO_CREDIT = (
    r"insufficient[_ ](quota|balance|credits?|funds)|credit balance is too low|credits are depleted"
    r"|billing_(hard_limit|not_active|disabled)|requires billing|used all available credits"
    r"|reached your specified (\w+ )?API usage limits"
)
_GONE = (
    r"model_not_found|model_decommissioned|model not found|invalid model"
    r"|model\b.{0,120}(does not exist|decommissioned|no longer (available|supported)|retired|discontinued)"
)
_BAD_KEY = "API_KEY_INVALID|API key not valid|incorrect API key|invalid_grant"
_TOO_MANY = r"batch size|request too large|too many (inputs|texts)|tokens per request"
# llama.cpp says this with a 500, of a text to embed.
_TOO_LONG = "is too large to process"
# Where a refusal repeats the prompt or the reply, whose words say nothing of the account or the model.
_ECHO = r'"(failed_generation|flagged_input|input)":\s*"(?:[^"\\]|\\.)*"'


class Passing(Unavailable):
    """Another attempt may work. `wait` is the provider's own request, in seconds."""

    def __init__(self, code: str, cause: str, fix: str, wait: float | None = None) -> None:
        super().__init__(code, cause, fix)
        self.wait = wait


class Oversize(FlowmillError):
    """The request was refused for its size, so its parts may be taken one by one."""


def refusal(target: Target, status: int, body: str, headers: Mapping[str, str] | None = None) -> FlowmillError:
    """The error for an HTTP status and the text that came with it."""
    name, provider = target.name, target.provider.name
    body = body.replace(target.key, "***") if len(target.key) > 7 else body
    body = re.sub(_ECHO, "", body)
    said = f"{status} {_message(body)}".strip()
    if status == 402 or re.search(_NO_CREDIT, body, re.IGNORECASE):
        cause = f"the {provider} account has no credit ({said})"
        return FlowmillError("no-credit", cause, "add credit to the account, then resume the run")
    if status == 429 and re.search(r'"quotaId":\s*"\w*PerDay', body):  # Google asks for seconds all the same
        cause = f"{name} has used up its quota for the day ({said})"
        return Unavailable("rate-limited", cause, "raise the account's limit, or resume the run tomorrow")
    if status == 429 and not _is_over_the_whole_limit(said):
        fix = "lower the concurrency, raise the account's limit, or raise `model-attempts`"
        return Passing("rate-limited", f"{name} is over its rate limit ({said})", fix, _wait(headers or {}, body))
    if status in (408, 409, 498, 499) or (status >= 500 and status != 501 and _TOO_LONG not in said):
        return Passing("provider-down", f"{name} failed ({said})", "try again later", _wait(headers or {}, body))
    if status in (404, 410) or re.search(_GONE, body, re.IGNORECASE):
        fix = (
            "if the model is retired, route it to another in flowmill.yml: "
            f"`models: {{{target.model}: {provider}/NEW-MODEL}}`; otherwise check its name and the base URL"
        )
        return FlowmillError("model-not-found", f"{provider} has no model {target.model!r} ({said})", fix)
    if status in (401, 403) or re.search(_BAD_KEY, body, re.IGNORECASE):
        if not target.key:
            return no_key(target)
        return FlowmillError("bad-credential", f"{provider} refused the credential ({said})", _key_fix(target, "check"))
    kind = Oversize if status == 413 or re.search(_TOO_MANY, said, re.IGNORECASE) else FlowmillError
    return kind("model-refused", f"{name} refused the request ({said})", "correct what the provider names")


def unreachable(target: Target, error: BaseException) -> Passing:
    cause = f"{target.name} could not be reached: {str(error) or type(error).__name__}"
    return Passing("provider-unreachable", cause, "check the network and the base URL")


def unreadable(target: Target) -> FlowmillError:
    cause = f"what {target.name} sent is not a reply in its provider's protocol"
    return FlowmillError("bad-reply", cause, "check the base URL; an OpenAI-compatible one usually ends in /v1")


def no_key(target: Target) -> FlowmillError:
    fix = (
        _key_fix(target, "set") + "; or set FLOWMILL_MODEL and FLOWMILL_EMBEDDING_MODEL to `default`, which needs none"
    )
    return FlowmillError("no-model-key", f"there is no credential for {target.name}", fix)


def _key_fix(target: Target, verb: str) -> str:
    own = f"the secret behind the connector's `{target.provider.key_field}`"
    if target.definitions_url or not target.provider.key_variables:
        return f"{verb} {own}"
    return f"{verb} {target.provider.key_variables[0]}, or {own}"


def _is_over_the_whole_limit(said: str) -> bool:
    """No wait helps such a request. OpenAI also calls one too large that only exceeds what is left of the minute."""
    found = re.search(r"Request too large.*Limit (\d+), Requested (\d+)", said)
    return found is not None and int(found[2]) > int(found[1])


def _message(body: str) -> str:
    found = re.search(r'"message":\s*"((?:[^"\\]|\\.)*)"', body)
    return " ".join((found[1].replace('\\"', '"').replace("\\n", " ") if found else body)[:400].split())


def _wait(headers: Mapping[str, str], body: str) -> float | None:
    """Retry-After as milliseconds, seconds or a date, or Google's RetryInfo."""
    from email.utils import parsedate_to_datetime

    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", header := headers.get(name, "").strip()):
            return float(header) / per_second
    if header:
        with suppress(ValueError):
            return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    found = re.search(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"', body)
    return float(found[1]) if found else None
