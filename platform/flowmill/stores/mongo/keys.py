"""Any text as a BSON string, and several as one `_id`."""

from typing import Any

Doc = dict[str, Any]

# Both sort after every character that `text` gives, and so occur in none.
JOINT, END = "\N{RIGHTWARDS ARROW}", "\N{DOWNWARDS ARROW}"


def text(value: str) -> str:
    """A character for each byte, since BSON refuses lone surrogates. ASCII, order and prefixes stay as they are."""
    return value if value.isascii() else value.encode(errors="surrogatepass").decode("latin-1")


def plain(stored: str) -> str:
    """Undoes `text`."""
    return stored if stored.isascii() else stored.encode("latin-1").decode(errors="surrogatepass")


def key(*parts: str | int) -> str:
    """Keys that differ only in their last part are in its order, so the index on `_id` serves ranges of them."""
    return JOINT.join(text(part) if isinstance(part, str) else f"{part:016x}" for part in parts)


def parts_of(stored: str) -> list[str]:
    return [plain(part) for part in stored.split(JOINT)]


def under(*parts: str | int) -> Doc:
    """Matches the keys that go on from these parts."""
    return {"$gte": key(*parts) + JOINT, "$lt": key(*parts) + END}


def under_any(firsts: list[str]) -> Doc:
    """A filter for the documents whose key has one of these, at least one, as its first part."""
    return {"$or": [{"_id": under(first)} for first in firsts]}


def starting(prefix: str) -> Doc:
    return {"$gte": text(prefix), "$lt": text(prefix) + END}


def given(terms: Doc) -> Doc:
    """A filter of those terms that are not None."""
    return {name: text(term) if isinstance(term, str) else term for name, term in terms.items() if term is not None}
