"""What every process of one installation must have in common: the vault's key, and the path of the home."""

from flowmill.access.cipher import Cipher
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings
from flowmill.stores.store import Store
from flowmill.stores.transfer import OWN_SHELF

PURPOSE = "the proof of the vault's key"


def proof_of_key(settings: Settings) -> bytes:
    """Only the same key opens it, and it tells nothing of the key."""
    return Cipher(settings).encrypt(b"", PURPOSE)


def has_key_of(proof: bytes, settings: Settings, purpose: str = PURPOSE) -> bool:
    try:
        Cipher(settings).decrypt(proof, purpose)
    except FlowmillError as error:
        if error.code != "wrong-vault-key":
            raise
        return False
    return True


async def require_same_key(store: Store, settings: Settings) -> None:
    if proof := await store.shelf(OWN_SHELF).get("key"):
        fits = has_key_of(proof, settings)
    else:
        secrets = await store.shelf("secrets").items()
        fits = not secrets or any(has_key_of(data, settings, f"the secret {name}") for name, data in secrets.items())
    if not fits:
        fix = "set FLOWMILL_VAULT_KEY to the same value on every machine: the one that the store was first used with"
        raise FlowmillError("wrong-vault-key", "the vault's key here is not the one that this store uses", fix)


async def require_same_home(store: Store, settings: Settings) -> None:
    if (theirs := await store.shelf(OWN_SHELF).get("home")) and theirs != bytes(settings.home.resolve()):
        there = theirs.decode(errors="replace")
        cause = f"the home here is {settings.home.resolve()}, and the cluster's runs name their files under {there}"
        raise FlowmillError("wrong-home", cause, f"set FLOWMILL_HOME={there} on every server and worker")


async def join(store: Store, settings: Settings) -> None:
    """For a cluster's server or worker. The first one settles both, and a later one that differs is refused."""
    await require_same_key(store, settings)
    shelf, proof, home = store.shelf(OWN_SHELF), proof_of_key(settings), bytes(settings.home.resolve())
    settling = shelf.updating("key", lambda old: old or proof), shelf.updating("home", lambda old: old or home)
    await store.commit(store.together(*settling))
    await require_same_key(store, settings)
    await require_same_home(store, settings)
