"""A run's document. Beside the run's own fields it has:

- `number`, its place in the order of creation, and `length`, how many entries its journal has;
- `owner`, which is None while it is loose, and `has_mail`;
- in a cluster, `ticket`, `lease`, `is_due`, `untold_since` and `has_asked`, for its turn in a lane.
"""

import json
from collections.abc import Mapping
from typing import Any

from pymongo import IndexModel

from flowmill.core.run import UNFINISHED, Run, Sight
from flowmill.stores.mongo.keys import Doc, key, plain, text
from flowmill.stores.mongo.transaction import Place, Transaction
from flowmill.stores.run_fields import CHANGING, FIXED, changing_of, fixed_of, run_of
from flowmill.stores.runs import LostRun

RUNS = "runs"
# Left to itself, the planner passes these two over and reads every run.
BY_PARENT, BY_UNTOLD = ["parent", "number", "created"], ["untold_since"]
INDEXES = {
    RUNS: [
        IndexModel(["number", "created"]),
        IndexModel(BY_PARENT),
        IndexModel(["name", "number"]),
        IndexModel(["state", "parent", "number"]),
        IndexModel(["user", "number"]),
        IndexModel("created"),
        IndexModel(["tags", "number"], partialFilterExpression={"tags": {"$exists": True}}),
        IndexModel(["lane", "state", "number"], partialFilterExpression={"lane": {"$gte": ""}}),
        IndexModel("owner", partialFilterExpression={"has_mail": True}),
        IndexModel(BY_UNTOLD, sparse=True),
    ]
}
IS_UNFINISHED = {"$in": [state.value for state in UNFINISHED]}
_FIELDS = ("_id", *FIXED[1:], *CHANGING)


def place_of(run_id: str) -> Place:
    return RUNS, text(run_id)


def fixed_fields(run: Run) -> Doc:
    values = (text(value) if isinstance(value, str) else value for value in fixed_of(run))
    return dict(zip(_FIELDS[: len(FIXED)], values, strict=True))


def changing_fields(run: Run) -> Doc:
    return dict(zip(CHANGING, changing_of(run), strict=True)) | label_fields(run.labels)


def label_fields(labels: Mapping[str, str]) -> Doc:
    return {"labels": json.dumps(labels).encode() if labels else None, "tags": tags_of(labels)}


def tags_of(labels: Mapping[str, str]) -> list[str] | None:
    return [key(name, str(value)) for name, value in labels.items()] or None


def run_in(doc: Doc) -> Run:
    return run_of([plain(value) if isinstance(value, str) else value for value in map(doc.get, _FIELDS)])


def is_finished(doc: Doc) -> bool:
    return doc["state"] not in UNFINISHED


def change(transaction: Transaction, doc: Doc, **fields: Any) -> Doc:
    """Store `doc` with these fields, but for those that are None."""
    # MongoDB skips a write that changes nothing, and then a rival's would not conflict with it.
    changed = doc | fields | {"writes": doc.get("writes", 0) + 1}
    transaction.put(RUNS, changed := {name: value for name, value in changed.items() if value is not None})
    return changed


async def owned(transaction: Transaction, run: Run) -> Doc:
    """The fence's check. It holds against other processes only if the document is then changed."""
    doc = await transaction.get(*place_of(run.id))
    if doc is None or doc["fence"] != run.fence:
        raise LostRun(run.id)
    return doc


def in_sight(sight: Sight | None, *, guarded: bool = True) -> Doc:
    if sight is None:
        return {}
    keys = {"$in": [text(each) for each in sight.keys]}
    return {"$or": [{"audience": keys}, {"user": text(sight.user)}]} | ({"guard": keys} if guarded else {})
