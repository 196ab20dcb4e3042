"""An endpoint is written once, as the calls that it makes. A connection makes them, blocking or with `await`."""

from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterator
from dataclasses import dataclass, field
from functools import partial, update_wrapper
from types import MethodType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, overload
from urllib.parse import quote

if TYPE_CHECKING:
    from flowmill.client.connections import Awaiting, Blocking

P = ParamSpec("P")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
Flavour = TypeVar("Flavour", "Blocking", "Awaiting")


@dataclass(slots=True)
class Call:
    method: str
    path: str
    query: dict[str, Any] = field(default_factory=dict)
    """A value of None is left out."""
    body: Any = None
    """Bytes go as they are, and anything else as JSON."""
    headers: dict[str, str] = field(default_factory=dict)
    repeatable: bool = False
    """Making it twice does no more than making it once, as with every GET."""
    waits: bool = False
    """It lasts as long as its work does, so silence is no fault."""
    patient: bool = True
    """A busy server is asked again."""
    raw: bool = False
    """The answer is wanted as bytes."""


Calls = Generator[Call, Any, T]
"""Each `yield` gives back the server's answer."""


class Stream(Protocol[T_co]):
    """A call that is answered line by line, and made again if it breaks off."""

    call: Call
    ended: bool

    def restart(self) -> None: ...

    def read(self, line: bytes) -> T_co | None: ...


class Subject(Generic[Flavour]):
    def __init__(self, connection: Flavour) -> None:
        self._connection: Flavour = connection


class endpoint(Generic[P, T]):
    """A method that returns `T` on `Client`, and a coroutine for it on `AsyncClient`."""

    def __init__(self, calls: Callable[Concatenate[Any, P], Calls[T]]) -> None:
        self._method = _through("make", calls)

    @overload
    def __get__(self, subject: None, owner: type) -> Self: ...
    @overload
    def __get__(self, subject: "Subject[Blocking]", owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, subject: "Subject[Awaiting]", owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, subject: Any, owner: type) -> Any:
        return self if subject is None else MethodType(self._method, subject)


class streaming(Generic[P, T]):
    """A method that gives an iterator on `Client`, and an asynchronous one on `AsyncClient`."""

    def __init__(self, stream: Callable[Concatenate[Any, P], Stream[T]]) -> None:
        self._method = _through("stream", stream)

    @overload
    def __get__(self, subject: None, owner: type) -> Self: ...
    @overload
    def __get__(self, subject: "Subject[Blocking]", owner: type) -> Callable[P, Iterator[T]]: ...
    @overload
    def __get__(self, subject: "Subject[Awaiting]", owner: type) -> Callable[P, AsyncIterator[T]]: ...
    def __get__(self, subject: Any, owner: type) -> Any:
        return self if subject is None else MethodType(self._method, subject)


def _through(way: str, describe: Callable[..., Any]) -> Callable[..., Any]:
    def method(subject: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(subject._connection, way)(describe(subject, *args, **kwargs))

    return update_wrapper(method, describe)


def answer(call: Call, key: str | None = None) -> Calls[Any]:
    """What the server says to one call, or one key of that."""
    said = yield call
    return said if key is None else said[key]


def path(*parts: object) -> str:
    """Below `/api`. Each part stays one segment, whatever it holds."""
    return "/".join(["/api", *(quote(str(part), safe="").replace(".", "%2E") for part in parts)])


get = partial(Call, "GET", repeatable=True)
put = partial(Call, "PUT", repeatable=True)
post = partial(Call, "POST")
delete = partial(Call, "DELETE")
