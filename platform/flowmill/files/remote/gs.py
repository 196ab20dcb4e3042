"""Connecting to Google Cloud Storage."""

import json
from typing import Any

from obstore.store import GCSStore

from flowmill.files.remote.host import Connection, Given, Host, environment_hidden

VARIABLES = ("service_account_key", "token", "endpoint")
_KEY_FIELDS = ("private_key", "private_key_id", "client_email")


async def connect(bucket: str, given: Given, host: Host) -> Connection:
    endpoint = host.checked(
        given.get("endpoint") or host.variable("STORAGE_EMULATOR_HOST") or "https://storage.googleapis.com"
    )
    options = await host.options(endpoint, named_by_definition="endpoint" in given)
    signer, signing = _signing(given, host)
    # Under HOME it would find gcloud's credentials.
    with environment_hidden("HOME"):
        store = GCSStore(bucket, base_url=endpoint, **signing, **options)
    how_to_sign = f"give service_account_key in the context-variables of gs://{bucket}"
    if "endpoint" not in given:
        how_to_sign += ", set GOOGLE_APPLICATION_CREDENTIALS, or turn on instance-credentials"
    return Connection(store, endpoint, signer, how_to_sign)


def _signing(given: Given, host: Host) -> tuple[str, dict[str, Any]]:
    if "service_account_key" in given:
        key = _fields(given["service_account_key"])
        # The file's other fields can name addresses, which nothing would guard.
        return "the definition's key", {
            "service_account_key": json.dumps({name: key.get(name) for name in _KEY_FIELDS})
        }
    if "token" in given:
        return "the definition's token", _bearer(given["token"])
    if "endpoint" not in given:
        if path := host.file("GOOGLE_APPLICATION_CREDENTIALS", ".config/gcloud/application_default_credentials.json"):
            key = _fields(path.read_text())
            for secret in filter(None, map(key.get, ("private_key", "refresh_token", "client_secret"))):
                host.guard(secret)
            return "the operator's Google credentials", {"application_credentials": str(path)}
        if host.settings.instance_credentials:
            return "this machine's service account", {}
    # Even unsigned it has a token of ours, so that obstore never goes looking for the machine's.
    return "", {"skip_signature": True, **_bearer("")}


def _bearer(token: str) -> dict[str, Any]:
    return {"credential_provider": lambda: {"token": token, "expires_at": None}}


def _fields(text: str) -> dict[str, Any]:
    if not isinstance(fields := json.loads(text), dict):
        raise ValueError("not a key file")
    return fields
