"""Whose credentials go to which endpoint. Google's own search for them is never started."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from google.auth import compute_engine
from google.oauth2 import credentials as user
from google.oauth2 import service_account

from flowmill.access.network import Network
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings
from flowmill.files.remote.host import refuse_unknown

GOOGLE = "https://bigquery.googleapis.com"
TOKEN_URL = "https://oauth2.googleapis.com/token"
SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
VARIABLES = ("service_account_key", "token", "endpoint")


class Login(NamedTuple):
    endpoint: str
    credentials: Any = None
    """None if requests go unsigned."""
    is_machines: bool = False


def login(project: str, variables: Values, settings: Settings, network: Network) -> Login:
    entry = f"the context-variables of bigquery://{project}"
    refuse_unknown(f"bigquery://{project}", variables, VARIABLES)
    endpoint = str(variables.get("endpoint") or settings.environ.get("BIGQUERY_EMULATOR_HOST") or GOOGLE).rstrip("/")
    network.check(endpoint)
    if "@" in endpoint:
        raise FlowmillError("bad-url", "BigQuery's endpoint holds more than an address", "write https://host")
    try:
        if key := variables.get("service_account_key"):
            return Login(endpoint, _from_key(key if isinstance(key, str) else json.dumps(key), TOKEN_URL))
        if token := variables.get("token"):
            return Login(endpoint, user.Credentials(str(token).strip()))
        if endpoint != GOOGLE:
            return Login(endpoint)
        if path := _operators_file(settings):
            return Login(endpoint, _from_key(path.read_text("utf-8"), TOKEN_URL))
    except (ValueError, TypeError, AttributeError, OSError) as error:
        # Its words may quote a key.
        reason = error.strerror if isinstance(error, OSError) else "they are no service account's key or gcloud login"
        cause = f"the credentials for bigquery://{project} cannot be read: {reason}"
        raise FlowmillError("bad-credentials", cause, "copy them again, whole") from None
    if settings.instance_credentials:
        return Login(endpoint, compute_engine.Credentials(scopes=SCOPES), is_machines=True)
    fix = f"give service_account_key in {entry}, set GOOGLE_APPLICATION_CREDENTIALS, or turn on instance-credentials"
    raise FlowmillError("no-credentials", "BigQuery takes no request without credentials", fix)


def _operators_file(settings: Settings) -> Path | None:
    if named := settings.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
        return Path(named)
    usual = Path(settings.environ.get("HOME", "/"), ".config/gcloud/application_default_credentials.json")
    return usual if usual.is_file() else None


@lru_cache(maxsize=64)
def _from_key(text: str, token_url: str) -> Any:
    """Kept, since they hold their access token. Addresses that the key names are not used."""
    key = json.loads(text.removeprefix("\ufeff"))
    if key.get("type") == "authorized_user":
        return user.Credentials.from_authorized_user_info(key).with_token_uri(token_url)
    fields = {name: key[name] for name in ("private_key", "private_key_id", "client_email") if name in key}
    return service_account.Credentials.from_service_account_info(fields | {"token_uri": token_url}, scopes=SCOPES)
