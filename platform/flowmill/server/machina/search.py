"""The body that every search takes, and the page that it gives."""

from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Annotated, Any

from fastapi import Depends
from pydantic import BaseModel, Field, TypeAdapter

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.documents.requests import read_sort
from flowmill.server.machina.wire import Body, checked, success
from flowmill.server.protocol import Json
from flowmill.stores.documents import Sort

LARGEST_PAGE = 5000
TIME_TESTS = ("$gt", "$gte", "$lt", "$lte")


class Search(BaseModel):
    filters: Values = Field(default_factory=dict)
    sorters: Any = None
    sort: str = ""
    """Another way to write `sorters`: fields, with `-` before each that goes down."""
    page: int = Field(1, ge=1, le=10**9)
    page_size: int = Field(20, ge=1, le=LARGEST_PAGE)
    compact: bool = False

    @property
    def order(self) -> Sort:
        fields = self.sort.replace(",", " ").split()
        return read_sort(self.sorters or [[field.lstrip("+-"), -1 if field[0] == "-" else 1] for field in fields])

    @property
    def flat_order(self) -> Sort:
        """For things that, unlike documents, keep no fields under `value`."""
        return tuple((path.removeprefix("value."), direction) for path, direction in self.order)

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.page_size

    def answer(self, found: list[Values], total: int) -> Json:
        return success(found, total=total, pagination={"page": self.page, "page_size": self.page_size, "total": total})


_SEARCH = TypeAdapter(Search)


async def read_search(body: Body) -> Search:
    return checked(_SEARCH, {key: value for key, value in body.items() if value is not None})


Searched = Annotated[Search, Depends(read_search)]


def moment(field: str, given: Any) -> datetime:
    """From ISO 8601 or RFC 1123, in UTC unless it says otherwise."""
    for read in (datetime.fromisoformat, parsedate_to_datetime) if isinstance(given, str) else ():
        with suppress(ValueError, OverflowError):
            time = read(given)
            return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    cause = f"`{field}` cannot be compared with {given!r:.80}"
    raise FlowmillError("bad-filter", cause, "give a time such as 2026-01-31T12:00:00Z")
