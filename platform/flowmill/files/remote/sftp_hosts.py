"""Which keys an SSH server may show."""

import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import asyncssh

from flowmill.core.problem import Denied, FlowmillError
from flowmill.files.remote.link import Address
from flowmill.stores.store import Store

SHELF = "host-keys"


class Trusted(NamedTuple):
    fingerprints: frozenset[str]
    origin: str

    def refusal(self, address: Address, shown: str) -> Denied:
        cause = f"{address.root} shows the key {shown}, which is not {self.origin}; it may be another machine"
        fix = (
            "if the server's owner confirms that key, accept it with "
            f'`host_key: "{shown}"` in the context-variables of {address.root} (in a flow, `hostKey`)'
        )
        return Denied("host-key-changed", cause, fix)


def as_given(text: str, address: Address) -> Trusted:
    """Each line is a SHA256 fingerprint or a public key, perhaps amid what `ssh-keygen -l` or `ssh-keyscan` print."""
    fingerprints = set(re.findall(r"SHA256:[A-Za-z0-9+/]{43}", text))
    for key in re.findall(r"(?:ssh|ecdsa)-\S+ +AAAA\S+", text):
        try:
            fingerprints.add(asyncssh.import_public_key(key).get_fingerprint())
        except ValueError:
            continue
    if not fingerprints:
        cause = f"the host_key of {address.root} is no public key or SHA256 fingerprint"
        raise FlowmillError("bad-credentials", cause, "write it as `ssh-ed25519 AAAA...` or `SHA256:...`")
    return Trusted(frozenset(fingerprints), "its host_key")


async def first_seen(store: Store, address: Address, look: Callable[[], Awaitable[str]]) -> Trusted:
    """The key is on disk before any password is sent. Of two processes that look at once, the first decides."""
    shelf, name = store.shelf(SHELF), f"{address.name.rstrip('.')}:{address.port}"
    while (known := await shelf.get(name)) is None:
        await store.commit(shelf.updating(name, _unless_known((await look()).encode())))
    return Trusted(frozenset([known.decode()]), "the one that it showed at first")


def _unless_known(fingerprint: bytes) -> Callable[[bytes | None], bytes]:
    return lambda known: known or fingerprint
