"""What a task may say about its job."""

from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, nearest

DISPOSITIONS = {"append": "WRITE_APPEND", "replace": "WRITE_TRUNCATE", "create": "WRITE_EMPTY"}
FORMATS = {"csv": "CSV", "tsv": "CSV", "json": "NEWLINE_DELIMITED_JSON", "jsonl": "NEWLINE_DELIMITED_JSON"}
FORMATS |= {"ndjson": "NEWLINE_DELIMITED_JSON", "avro": "AVRO", "parquet": "PARQUET", "orc": "ORC"}
_CHOICES = {
    "priority": ("interactive", "batch"),
    "mode": tuple(DISPOSITIONS),
    "format": tuple(FORMATS),
    "compression": ("none", "gzip", "deflate", "snappy", "zstd"),
}
_WORDS = {bool: "true or false", str: "a text", list: "a list of texts", dict: "a map", float: "a number above 0"}


@dataclass(frozen=True)
class Options:
    location: str | None = None
    billing_project: str | dict[str, str] | None = None
    labels: Values | None = None
    wait: bool = True
    job: Values | None = None
    """Further fields of the job, as Google's API names them."""

    legacy: bool = False
    udfs: list[str] | None = None
    priority: str = "interactive"
    max_bytes: float | None = None
    cache: bool = True
    dry_run: bool = False

    table: str | None = None
    view: str | None = None
    mode: str = "append"
    where: str | None = None
    expires_days: float | None = None

    format: str | None = None
    compression: str | None = None
    delimiter: str | None = None
    header: bool = True

    def __post_init__(self) -> None:
        for is_wrong, cause, fix in (
            (self.table and self.view, "a query goes to a `table` or a `view`", "remove one"),
            (self.where and self.mode != "replace", "`where` picks the rows to replace", "add `mode: replace`"),
            (self.where and self.view, "a view has no rows to replace", "remove `where`"),
            (self.udfs and not self.legacy, "`udfs` are for legacy SQL", "begin the query with CREATE TEMP FUNCTION"),
            (
                not self.wait and (self.where or self.expires_days),
                "`where` and `expires-days` take effect after the job",
                "remove `wait: false`",
            ),
        ):
            if is_wrong:
                raise FlowmillError("bad-option", cause, fix)


def read_options(given: Values) -> Options:
    """An unknown key is refused: a mistyped `max-bytes` or `dry-run` would cost money."""
    kinds = {name.replace("_", "-"): kind for name, kind in Options.__annotations__.items()}
    options = {}
    for written, value in given.items():
        if (key := str(written).replace("_", "-")) not in kinds:
            raise FlowmillError("bad-option", f"BigQuery has no option {key[:60]!r}", nearest(key, kinds))
        if value is not None:
            options[key.replace("-", "_")] = _checked(key, kinds[key], value)
    return Options(**options)


def _checked(key: str, annotation: Any, value: Any) -> Any:
    choices = get_args(annotation) if isinstance(annotation, UnionType) else [annotation]
    kinds = tuple(get_origin(each) or each for each in choices if each is not NoneType)
    if (kind := kinds[0]) is float:
        # A URL's parameters are texts, and so is 1e9 in YAML.
        try:
            value = float(str(value))
        except ValueError:
            value = 0
        fits = 0 < value < 2**63
    else:
        fits = isinstance(value, kinds) and (kind is not list or all(isinstance(each, str) for each in value))
    if not fits:
        raise FlowmillError("bad-option", f"the option `{key}` must be {_WORDS[kind]}")
    if key in _CHOICES and (value := value.lower()) not in _CHOICES[key]:
        raise FlowmillError("bad-option", f"{value[:60]!r} is not a `{key}`", nearest(value, _CHOICES[key]))
    return value
