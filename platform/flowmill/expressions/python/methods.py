"""The attributes and methods that an expression may use. None of them changes its object."""

from collections.abc import Callable
from typing import Any

from flowmill.expressions.python import backwards, patterns, text
from flowmill.expressions.python.limits import Lazy, Meter, check_items, check_text
from flowmill.expressions.python.operators import check_search

Guarded = Callable[..., Any]  # takes the meter first


def words(names: str) -> frozenset[str]:
    return frozenset(names.split())


PROPERTIES = words("year month day hour minute second microsecond tzinfo days seconds microseconds week text attrs")
# These build nothing large on any type, so they are called with no guard.
DIRECT = words(
    "get keys values items startswith endswith isoformat date time timestamp total_seconds weekday isoweekday "
    "isocalendar toordinal astimezone utcoffset tzname ctime is_integer bit_length start end span"
)
CHANGING = words(
    "append extend insert remove pop popitem clear sort reverse update setdefault add discard "
    "difference_update intersection_update symmetric_difference_update"
)


def _counted(names: str) -> dict[str, Guarded]:
    """Methods whose result is at most a few times the size of their object."""

    def guard(name: str) -> Guarded:
        def method(meter: Meter, subject: Any, /, *args: Any, **kwargs: Any) -> Any:
            if type(subject) is str and len(subject) > 4096:
                meter.step(len(subject) >> 8)
            return meter.made(getattr(subject, name)(*args, **kwargs))

        return method

    return {name: guard(name) for name in names.split()}


def _padding(name: str) -> Guarded:
    def method(meter: Meter, subject: str, width: int, *fill: str) -> Any:
        check_text(width)
        return meter.made(getattr(subject, name)(width, *fill))

    return method


def _stripping(name: str) -> Guarded:
    def method(meter: Meter, subject: str, characters: str | None = None) -> Any:
        if isinstance(characters, str) and len(characters) > 100:  # each one is tried at each place
            meter.step(len(subject) * len(characters) >> 8)
        return meter.made(getattr(subject, name)(characters))

    return method


def _finding_last(find: Callable[..., int]) -> Guarded:
    def method(meter: Meter, subject: str, /, *args: Any) -> int:
        meter.step(len(subject) >> 8)
        return find(subject, *args)

    return method


def _splitting(name: str) -> Guarded:
    split = getattr(backwards if name in ("rsplit", "rpartition") else str, name)

    def method(meter: Meter, subject: str, /, *args: Any, **kwargs: Any) -> Any:
        if len(subject) > 1_000_000 and len(args) < 2 and "maxsplit" not in kwargs:
            separator = args[0] if args else kwargs.get("sep")
            marks = [separator] if isinstance(separator, str) else "\n\r" if name == "splitlines" else " \t\n"
            check_items(max(map(subject.count, marks)))
        pieces = split(subject, *args, **kwargs)
        meter.spend(len(subject) + 48 * len(pieces))
        return meter.made(pieces)

    return method


def _searching(name: str) -> Guarded:
    def method(meter: Meter, subject: Any, item: Any, *bounds: int) -> Any:
        check_search(meter, item, subject)
        return getattr(subject, name)(item, *bounds)

    return method


def _combining(name: str) -> Guarded:
    def method(meter: Meter, subject: Any, *others: Any) -> Any:
        return meter.made(getattr(subject, name)(*(map(meter.checked, meter.each(other)) for other in others)))

    return method


def _replace(meter: Meter, subject: str, old: str, new: str, count: int = -1) -> Any:
    if isinstance(new, str) and isinstance(old, str) and len(new) > len(old):
        found = subject.count(old)
        check_text(len(subject) + (found if count < 0 else min(found, count)) * (len(new) - len(old)))
    return meter.made(subject.replace(old, new, count))


def _coding(name: str) -> Guarded:
    def method(meter: Meter, subject: Any, encoding: str = "utf-8", errors: str = "strict") -> Any:
        # Other codecs are imported by name, and some take quadratic time.
        if not str.lower(encoding).startswith(("utf", "ascii", "latin", "iso", "cp125", "windows", "unicode")):
            raise ValueError("the encoding is not one of UTF, ASCII, Latin, ISO 8859 or Windows")
        return meter.made(getattr(subject, name)(encoding, errors))

    return method


def _translate(meter: Meter, subject: str, table: dict[int, Any]) -> Any:
    longest = max((len(new) for new in meter.each(table.values()) if isinstance(new, str)), default=1)
    check_text(len(subject) * longest)
    return meter.made(subject.translate(table))


def _page_text(meter: Meter, element: Any, separator: str = "", strip: bool = False) -> Any:
    return text.join(meter, separator, element.stripped_strings if strip else element.strings)


def _finding(name: str) -> Guarded:
    def method(meter: Meter, element: Any, /, *args: Any, **kwargs: Any) -> Any:
        meter.step(512)
        # A compiled pattern would run here with no time limit.
        others: set[type] = set()
        meter.weigh([args, kwargs], others)
        if others:
            raise TypeError("HTML is searched by names, attributes and selectors given as text")
        found = getattr(element, name)(*args, **kwargs)
        return meter.made(list(found)) if isinstance(found, list) else found

    return method


def _family(guard: Callable[[str], Guarded], names: str) -> dict[str, Guarded]:
    return {name: guard(name) for name in names.split()}


_TEXT: dict[str, Guarded] = {
    **_counted("lower upper title capitalize casefold swapcase removeprefix removesuffix find index"),
    **_counted("count isalnum isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable"),
    **_counted("isspace istitle isupper"),
    **_family(_padding, "center ljust rjust zfill"),
    **_family(_stripping, "strip lstrip rstrip"),
    **_family(_splitting, "split rsplit splitlines partition rpartition"),
    "rfind": _finding_last(backwards.rfind),
    "rindex": _finding_last(backwards.rindex),
    "replace": _replace,
    "join": text.join,
    "format": text.format_template,
    "format_map": text.format_map,
    "translate": _translate,
    "encode": _coding("encode"),
}
_SET = _counted("copy") | _family(
    _combining, "union intersection difference symmetric_difference issubset issuperset isdisjoint"
)
_MOMENT = _counted("replace") | {"strftime": text.strftime}
_ELEMENT = _family(_finding, "find find_all select select_one has_attr") | {"get_text": _page_text}

# By the name of the type, so that `regex` and `bs4` need not be imported to be listed.
METHODS: dict[str, dict[str, Guarded]] = {
    "str": _TEXT,
    "bytes": _counted("hex") | {"decode": _coding("decode")},
    "list": _counted("copy") | _family(_searching, "index count"),
    "tuple": _family(_searching, "index count"),
    "dict": _counted("copy"),
    "set": _SET,
    "frozenset": _SET,
    "datetime": _MOMENT,
    "date": _MOMENT,
    "time": _MOMENT,
    "Pattern": patterns.CALLS,
    "Match": {"group": patterns.group, "groups": patterns.groups, "groupdict": patterns.groupdict},
    "NavigableString": _TEXT,
    "BeautifulSoup": _ELEMENT,
    "Tag": _ELEMENT,
}
METHOD_NAMES = DIRECT.union(*METHODS.values())


def call(meter: Meter, name: str, subject: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`subject.name(*args, **kwargs)`, for a name in METHOD_NAMES."""
    if name in DIRECT:
        return getattr(subject, name)(*map(meter.checked, args), **kwargs)
    try:
        method = METHODS[type(subject).__name__][name]
    except KeyError:
        raise AttributeError(f"a {kind_of(subject)} has no method {name}") from None
    return method(meter, subject, *args, **kwargs)


def kind_of(value: Any) -> str:
    return "generator" if type(value) is Lazy else "function" if callable(value) else type(value).__name__
