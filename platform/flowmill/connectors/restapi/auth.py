"""Which context variables are credentials, and where they go. Any other variable is not sent."""

import re
from base64 import b64encode

from flowmill.connectors.restapi.encoding import as_text
from flowmill.connectors.restapi.openapi import Scheme
from flowmill.core.codec import Values

_BASIC = Scheme("authorization", "basic", "Authorization", "header")
_BEARER = Scheme("authorization", "bearer", "Authorization", "header")
_HAS_SCHEME_WORD = re.compile(r"[A-Za-z][\w-]* +\S")


def credentials(schemes: list[Scheme], variables: Values) -> list[tuple[Scheme, str]]:
    """What to send. Where two go to the same place, the first is the one to use."""
    given = {str(name).lower(): as_text(value) for name, value in variables.items() if value is not None}
    found = []
    for scheme in schemes:
        by_name = given.get(scheme.name.lower()) if scheme.kind == "key" else None
        if value := by_name or given.get(scheme.key.lower()):
            found.append(_credential(scheme, value))
    if given.get("username") and "password" in given:
        found.append((_BASIC, _basic(f"{given['username']}:{given['password']}")))
    if value := given.get("authorization"):
        found.append(_credential(_BEARER, value))
    if not found and (value := given.get("api_key")):
        keys = [scheme for scheme in schemes if scheme.kind == "key"]
        candidates = keys or [scheme for scheme in schemes if scheme.kind == "bearer"][:1]
        if len(candidates) == 1:
            found.append(_credential(candidates[0], value))
    return found


def _credential(scheme: Scheme, value: str) -> tuple[Scheme, str]:
    value = value.strip()  # a secret read from a file often ends in a line break
    if scheme.kind == "key" or _HAS_SCHEME_WORD.match(value):
        return scheme, value
    if scheme.kind == "basic":
        return scheme, _basic(value) if ":" in value else f"Basic {value}"
    return scheme, f"Bearer {value}"


def _basic(pair: str) -> str:
    return f"Basic {b64encode(pair.encode()).decode()}"
