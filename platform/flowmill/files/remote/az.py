"""Connecting to Azure Blob Storage. A URL names the container; the account comes with the credentials."""

from typing import Any

from obstore.store import AzureStore

from flowmill.core.problem import FlowmillError
from flowmill.files.remote.host import Connection, Given, Host, environment_hidden, host_label

_OPERATORS = {
    "connection_string": ("AZURE_STORAGE_CONNECTION_STRING",),
    "account_name": ("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"),
    "account_key": ("AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY"),
    "sas_token": ("AZURE_STORAGE_SAS_TOKEN",),
    "tenant_id": ("AZURE_TENANT_ID",),
    "client_id": ("AZURE_CLIENT_ID",),
    "client_secret": ("AZURE_CLIENT_SECRET",),
    "endpoint": ("AZURE_STORAGE_ENDPOINT",),
}
VARIABLES = tuple(_OPERATORS)
_SECRETS = ("account_key", "sas_token", "client_secret")
_IN_CONNECTION_STRING = {
    "AccountName": "account_name",
    "AccountKey": "account_key",
    "SharedAccessSignature": "sas_token",
    "BlobEndpoint": "endpoint",
    "EndpointSuffix": "suffix",
}


async def connect(container: str, given: Given, host: Host) -> Connection:
    given = _unpacked(given)
    operators = _unpacked({key: value for key, names in _OPERATORS.items() if (value := host.variable(*names))})
    # An account is a host, so naming another one is naming an endpoint.
    names_address = "endpoint" in given or "suffix" in given
    foreign = names_address or given.get("account_name") not in (None, operators.get("account_name"))
    own_keys = any(key in given for key in _SECRETS)
    address, keys = given if foreign else operators, given if foreign or own_keys else operators
    for secret in filter(None, map(operators.get, _SECRETS)):
        host.guard(secret)

    how_to_sign = f"give account_name, and account_key or sas_token, in the context-variables of az://{container}"
    if not foreign:
        how_to_sign += ", or set AZURE_STORAGE_CONNECTION_STRING"
    if not address.keys() & {"account_name", "endpoint"} or ("account_key" in keys and "account_name" not in address):
        raise FlowmillError("bad-credentials", f"no storage account is named for az://{container}", how_to_sign)
    account = host_label(address.get("account_name", "unnamed"), "a storage account's name")
    suffix = address.get("suffix", "core.windows.net")
    endpoint = host.checked(address.get("endpoint") or f"https://{account}.blob.{suffix}")
    options = await host.options(endpoint, named_by_definition=names_address)

    signer = "the definition's credentials" if own_keys else "the AZURE_* credentials"
    signing = _signing(keys)
    if not signing and keys is operators and host.settings.instance_credentials:
        signer, signing = "this machine's identity", _of_machine(host)
    elif not signing:
        # Even unsigned it has a token of ours, so that obstore never goes looking for the machine's.
        signer, signing = "", {"skip_signature": True, "token": "none"}
    with environment_hidden():
        store = AzureStore(container, account_name=account, endpoint=endpoint, **signing, **options)
    return Connection(store, endpoint, signer, how_to_sign)


def _unpacked(values: Given) -> Given:
    pairs = (part.strip().partition("=") for part in values.get("connection_string", "").split(";"))
    return {_IN_CONNECTION_STRING[name]: value for name, _, value in pairs if name in _IN_CONNECTION_STRING} | values


def _signing(keys: Given) -> dict[str, Any]:
    if "account_key" in keys:
        return {"account_key": keys["account_key"]}
    if "sas_token" in keys:
        return {"sas_key": keys["sas_token"]}
    principal = ("tenant_id", "client_id", "client_secret")
    return {name: keys[name] for name in principal} if keys.keys() >= set(principal) else {}


def _of_machine(host: Host) -> dict[str, Any]:
    names = {
        "client_id": "AZURE_CLIENT_ID",
        "tenant_id": "AZURE_TENANT_ID",
        "federated_token_file": "AZURE_FEDERATED_TOKEN_FILE",
        "msi_endpoint": "IDENTITY_ENDPOINT",
    }
    return {key: value for key, name in names.items() if (value := host.variable(name))}
