"""XML as plain values."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from flowmill.core.problem import FlowmillError, Position

DEEPEST = 200


def read_xml(data: bytes) -> dict[str, Any]:
    """`{root: value}`. An element that holds only text is that text, and any other a dict.

    Attributes are `@name`, text beside them or beside children is `#text`, and a repeated child is a list. Names lose
    their namespaces. A document that declares an entity is refused.
    """
    from defusedxml import ElementTree  # type: ignore[import-untyped]

    with parsing():
        root = ElementTree.fromstring(data.lstrip())
    return {local_name(root.tag): element_value(root, local_name)}


@contextmanager
def parsing(file: str = "") -> Iterator[None]:
    """Explains what defusedxml raises."""
    from defusedxml import DefusedXmlException, ElementTree

    at = Position(file) if file else None
    try:
        yield
    except DefusedXmlException:
        raise FlowmillError("bad-xml", "the XML declares an entity, which is not read", "read it as text", at) from None
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise FlowmillError("bad-xml", f"this cannot be read as XML: {error}", "check `format`", at) from None


def too_deep(at: Position | None = None) -> FlowmillError:
    return FlowmillError("bad-xml", f"the XML is nested more than {DEEPEST} deep", "read it as text", at)


def local_name(tag: str) -> str:
    return tag.rpartition("}")[2]


def element_value(element: Any, key: Callable[[str], str], depth: int = DEEPEST) -> Any:
    """As `read_xml` describes. `key` gives the key for a tag or an attribute's name."""
    if not depth:
        raise too_deep()
    text = "".join([element.text or "", *(child.tail or "" for child in element)]).strip()
    if not len(element) and not element.attrib:
        return text
    children: dict[str, list[Any]] = {}
    for child in element:
        children.setdefault(key(child.tag), []).append(element_value(child, key, depth - 1))
    value = {f"@{key(name)}": item for name, item in element.attrib.items()}
    value |= {name: items[0] if len(items) == 1 else items for name, items in children.items()}
    return value | {"#text": text} if text else value
