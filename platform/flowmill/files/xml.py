"""XML as plain values."""

from typing import Any

from flowmill.core.problem import FlowmillError

DEEPEST = 200


def read_xml(data: bytes) -> dict[str, Any]:
    """`{root: value}`. An element that holds only text is that text, and any other a dict.

    Attributes are `@name`, text beside them or beside children is `#text`, and a repeated child is a list. Names lose
    their namespaces. A document that declares an entity is refused.
    """
    from defusedxml import DefusedXmlException, ElementTree  # type: ignore[import-untyped]

    try:
        root = ElementTree.fromstring(data.lstrip())
    except DefusedXmlException:
        raise FlowmillError("bad-xml", "the XML declares an entity, which is not read", "read it as text") from None
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise FlowmillError("bad-xml", f"this cannot be read as XML: {error}", "check `format`") from None
    return {_name(root.tag): _value(root, DEEPEST)}


def _name(tag: str) -> str:
    return tag.rpartition("}")[2]


def _value(element: Any, depth: int) -> Any:
    if not depth:
        raise FlowmillError("bad-xml", f"the XML is nested more than {DEEPEST} deep", "read it as text")
    text = "".join([element.text or "", *(child.tail or "" for child in element)]).strip()
    if not len(element) and not element.attrib:
        return text
    children: dict[str, list[Any]] = {}
    for child in element:
        children.setdefault(_name(child.tag), []).append(_value(child, depth - 1))
    value = {f"@{_name(name)}": item for name, item in element.attrib.items()}
    value |= {name: items[0] if len(items) == 1 else items for name, items in children.items()}
    return value | {"#text": text} if text else value
