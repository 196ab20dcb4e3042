"""The runs that someone may see, as SQL."""

import json

from flowmill.core.run import Sight

LISTED = "IN (SELECT value FROM json_each(?))"


def in_sight(sight: Sight | None, guard: str = "guard") -> tuple[str, list[str]]:
    if sight is None:
        return "1", []
    keys = json.dumps(list(sight.keys))
    return f"(audience {LISTED} OR user = ?) AND {guard} {LISTED}", [keys, sight.user, keys]
