"""What the scripted provider says when it has no script."""

import math
import re
import zlib
from base64 import b64decode

PNG = b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==")
SILENCE = bytes(4800)
VIDEO = b"\0\0\0\x10ftypmp42\0\0\0\0"

_FORMATS = {
    "date-time": "2030-01-01T00:00:00Z",
    "date": "2030-01-01",
    "email": "someone@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def instance(schema, name="value", root=None, followed=()):
    """A full instance of a JSON Schema: every property, and one item in each array. `pattern` is not obeyed."""
    if not isinstance(schema, dict):
        return f"sample {name}"
    root = root or schema
    if reference := schema.get("$ref"):
        target = root
        for part in reference.split("/")[1:]:
            target = target[part]
        return instance(target, name, root, (*followed, reference))
    if "const" in schema or schema.get("enum"):
        return schema["const"] if "const" in schema else schema["enum"][0]
    if (options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")) and "type" not in schema:
        return instance(options[0], name, root, followed)

    kind = schema.get("type") or ("object" if "properties" in schema else "array" if "items" in schema else "string")
    if isinstance(kind, list):
        kind = next((each for each in kind if each != "null"), "null")
    recurring = len(set(followed)) < len(followed)
    if kind == "object":
        fields = dict.fromkeys(schema.get("required", ())) | ({} if recurring else schema.get("properties") or {})
        known = schema.get("properties") or {}
        return {key: instance(known.get(key), key, root, followed) for key in fields}
    if kind == "array":
        count = min(max(schema.get("minItems", 0), 0 if recurring else 1), schema.get("maxItems", math.inf))
        return [instance(schema.get("items"), name, root, followed) for _ in range(count)]
    if kind in ("integer", "number"):
        low = schema.get("minimum", schema.get("exclusiveMinimum", -math.inf) + 1)
        high = schema.get("maximum", schema.get("exclusiveMaximum", math.inf) - 0.5)
        return (math.floor if kind == "integer" else float)(min(max(1, low), high))
    if kind == "string":
        text = _FORMATS.get(schema.get("format"), f"sample {name}")
        return text.ljust(schema.get("minLength", 0), ".")[: schema.get("maxLength")]
    return True if kind == "boolean" else None


def bag_of_words(text, dimensions=256):
    """A unit vector. Texts that share words are near each other."""
    counts = [0] * dimensions
    for word in re.findall(r"\w+", text.lower()) or [""]:
        counts[zlib.crc32(word.encode()) % dimensions] += 1
    length = math.hypot(*counts)
    return [count / length for count in counts]
