"""Who comes to own what: a user who is not an admin owns the definitions and namespaces that they are first to use."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from flowmill.access.rights import BATCH_WORKFLOW, Actor, not_yours
from flowmill.access.roster import NAMESPACE, Grant, Roster
from flowmill.access.secrets import namespace_of
from flowmill.app.mill import Flowmill
from flowmill.core.definition import Definition
from flowmill.core.namespaces import NAMESPACE as WELL_FORMED
from flowmill.core.namespaces import lineage
from flowmill.documents.bounds import WITHIN
from flowmill.gallery.library import builtin
from flowmill.models import is_model_connector
from flowmill.stores.write import Write


async def claims_for(
    mill: Flowmill, actor: Actor, saved: Iterable[Definition], *, owning: bool = True
) -> list[Write[Any]]:
    """To commit with the definitions. Raises unless the actor may change each. Unless `owning`, new ones are common."""
    roster, writes = await mill.users.grants.roster(), []
    claims = owning and not roster.person(actor.account).is_admin
    namespaces = set()
    for new in saved:
        earlier = await mill.store.definitions.revisions(new.kind, new.name)
        for each in (*earlier[-1:], new):
            actor.require_edit(roster.key(each.kind, each.name, each.namespace))
        actor.require_edit(roster.namespace_key(new.namespace))  # or a delegate could read its secrets
        if (new.kind, new.name) == ("workflow", BATCH_WORKFLOW) and roster.grants:
            actor.require("admin")  # it runs everyone's batches, and would be handed their rows
        key = f"{new.kind}:{new.name}"
        if key in roster.grants:
            writes.append(mill.users.grants.changing(key, partial(_moved, new.namespace)))
        elif claims and not (earlier or _is_everyones(new)):
            writes.append(_claiming(mill, key, Grant(actor.account, namespace=new.namespace)))
            namespaces.add(new.namespace)
    for namespace in namespaces:
        writes += await claim_namespace(mill, actor, namespace)
    return writes


async def claim_namespace(mill: Flowmill, actor: Actor, namespace: str) -> list[Write[Any]]:
    """To commit with something that the actor puts into it. Raises unless they may."""
    roster = await mill.users.grants.roster()
    actor.require_edit(key := roster.namespace_key(namespace))
    if key or roster.person(actor.account).is_admin or not await _is_unused(mill, namespace, roster):
        return []
    return [_claiming(mill, NAMESPACE + namespace, Grant(actor.account))]


async def _is_unused(mill: Flowmill, namespace: str, roster: Roster) -> bool:
    if not WELL_FORMED.fullmatch(namespace) or await mill.services.kv.keys(namespace):
        return False
    used = {*roster.guards, *mill.settings.namespaces}
    used |= {each.namespace for each in await mill.store.definitions.current()}
    used |= {namespace_of(name) for name, _ in await mill.secrets.names()}
    if any(namespace in lineage(each) for each in used):
        return False
    named = {"name": {"$regex": "^" + namespace.replace(".", r"\.") + WITHIN}}
    return not await mill.store.documents.find(named, limit=1)


def _is_everyones(definition: Definition) -> bool:
    """Whether others' definitions use the name already, with nothing stored under it."""
    kind, name = definition.kind, definition.name
    return builtin(kind, name) is not None or (kind == "connector" and is_model_connector(name))


def _claiming(mill: Flowmill, key: str, grant: Grant) -> Write[Any]:
    def claim(old: Grant | None) -> Grant:
        if old and old.owner != grant.owner:  # another user was quicker
            raise not_yours(key, Roster({key: old}, {}))
        return old or grant

    return mill.users.grants.changing(key, claim)


def _moved(namespace: str, grant: Grant | None) -> Grant:
    assert grant
    return grant._replace(namespace=namespace)
