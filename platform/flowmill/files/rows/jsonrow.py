"""One row of JSON."""

from json import JSONDecodeError, JSONDecoder
from typing import Any

from flowmill.files.rows.names import Names
from flowmill.files.rows.opened import Opened, fault_in
from flowmill.files.rows.row import Fault, Row

MAX_DEPTH = 200
TOO_DEEP = Fault(f"this row is nested more than {MAX_DEPTH} deep", "flatten it")

# Not orjson, which rounds long whole numbers such as ids.
decode_at = JSONDecoder(strict=False).raw_decode


class JsonRows:
    def __init__(self, opened: Opened) -> None:
        self.names = Names(opened.layout.columns)
        self._file = opened.name

    def parsed(self, text: str, line: int) -> Row:
        """`text` is stripped. A comma after the value is allowed, as in lines cut from an array."""
        try:
            value, end = decode_at(text)
            if end < len(text) and text[end:] != ",":
                raise JSONDecodeError("Extra data", text, end)
        except JSONDecodeError as error:
            where = f"line {line + error.lineno - 1}" if error.lineno > 1 else f"character {error.colno}"
            fault = Fault(f"this is not JSON: {error.msg.removesuffix(' at')} at {where}", "correct it")
        except ValueError:
            fault = Fault("this row holds a number with thousands of digits", "put it in quotes")
        except RecursionError:
            fault = TOO_DEEP
        else:
            return self.checked(value, text, line)
        return (fault_in(text) or fault).row(self._file, line, text)

    def checked(self, value: Any, text: str, line: int) -> Row:
        fault = fault_in(text)
        if len(text) > 2 * MAX_DEPTH and text.count("[") + text.count("{") > MAX_DEPTH and _is_too_deep(value):
            fault = TOO_DEEP
        return fault.row(self._file, line, text) if fault else self.names.row(value, self._file, line, text)


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        if not (holders := [each for each in level if type(each) in (dict, list)]):
            return False
        level = [item for each in holders for item in (each.values() if type(each) is dict else each)]
    return True
