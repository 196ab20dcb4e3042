"""How two texts differ."""

from difflib import unified_diff
from itertools import pairwise

MOST_WORK = 30_000_000
"""Lines times changed places, which is what comparing costs. Past this, a text is shown as replaced whole."""


def unified(before: str, after: str, old_name: str, new_name: str) -> str:
    """Empty if they are the same."""
    old, new = before.splitlines(), after.splitlines()
    places = len(set(pairwise(old)) - set(pairwise(new)))
    if places * len(old) <= MOST_WORK:
        lines = list(unified_diff(old, new, old_name, new_name, lineterm=""))
    else:
        lines = [f"--- {old_name}", f"+++ {new_name}", f"@@ -1,{len(old)} +{min(len(new), 1)},{len(new)} @@"]
        lines += [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    return "".join(f"{line}\n" for line in lines)
