"""Results as JUnit XML, which CI servers show."""

import re
from collections.abc import Sequence
from itertools import groupby
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from flowmill.testing.runner import Result

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def junit_xml(results: Sequence[Result]) -> bytes:
    root = Element("testsuites", _totals("flowmill", results))
    for file, group in groupby(results, lambda result: result.file):
        own = list(group)
        suite = SubElement(root, "testsuite", _totals(file, own))
        for result in own:
            about = {"name": result.name, "classname": result.workflow, "file": file, "line": result.line}
            case = SubElement(suite, "testcase", _attributes(**about, time=f"{result.seconds:.3f}"))
            for first in result.failures[:1]:
                summary = _attributes(type=first.code, message=first.cause.partition("\n")[0])
                SubElement(case, "failure", summary).text = _text("\n\n".join(map(str, result.failures)))
    indent(root)
    xml: bytes = tostring(root, "utf-8", xml_declaration=True)
    return xml + b"\n"


def _totals(name: str, results: Sequence[Result]) -> dict[str, str]:
    failed, seconds = sum(bool(each.failures) for each in results), sum(each.seconds for each in results)
    return _attributes(name=name, tests=len(results), failures=failed, errors=0, time=f"{seconds:.3f}")


def _attributes(**values: object) -> dict[str, str]:
    return {name: _text(str(value)) for name, value in values.items()}


def _text(text: str) -> str:
    """XML cannot hold every character, not even escaped."""
    return _NOT_XML.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
