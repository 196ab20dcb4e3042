"""Turning files of rows into Ion, and Ion into other formats."""

from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, date, datetime, time
from functools import partial
from typing import IO, TYPE_CHECKING, Any, ClassVar

from flowmill.core.codec import Values
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.base import Dynamic, FlowScope, FlowTask, T, Text, flow_task, spec

if TYPE_CHECKING:
    from flowmill.files.rows import Batch, Layout

Batches = Iterator["Batch"]


def reader(name: str) -> Callable[[T], T]:
    return flow_task(f"serdes.{name.lower()}.{name}ToIon", f"serdes.{name.lower()}.{name}Reader")


def writer(name: str) -> Callable[[T], T]:
    return flow_task(f"serdes.{name.lower()}.IonTo{name}", f"serdes.{name.lower()}.{name}Writer")


@spec
class Conversion(FlowTask):
    format: ClassVar[str]

    from_: Text
    charset: Text | None = None

    async def options(self, scope: FlowScope) -> Values:
        """Fields of the `Layout` of the file that is not Ion."""
        return {}

    async def layout(self, scope: FlowScope) -> "Layout":
        from flowmill.files.rows import Layout

        given: Values = {"format": self.format, "charset": await scope.text(self.charset)} | await self.options(scope)
        return Layout(**{name: value for name, value in given.items() if value != ""})

    async def convert(
        self, scope: FlowScope, read: "Layout", change: Callable[[Batches], Batches], written: "Layout"
    ) -> Values:
        from flowmill.files.rows.formats import batches_in

        path, count = scope.storage.path(await scope.text(self.from_)), 0

        def fill(target: IO[bytes]) -> None:
            nonlocal count
            with path.open("rb") as source:
                count = _write(target, written, change(batches_in(source, path.name, read)))

        uri = await scope.storage.write(f"{self.id}.{written.format}", fill)
        return {"uri": uri, "size": count}


@spec
class ToIon(Conversion):
    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        return await self.convert(scope, await self.layout(scope), self.change, _plain("ion"))

    def change(self, batches: Batches) -> Batches:
        return batches


@spec
class FromIon(Conversion):
    inert: ClassVar[tuple[str, ...]] = (*FlowTask.inert, "timeFormat")  # in Ion, a time of day is text already

    date_format: Text | None = None
    date_time_format: Text | None = None
    time_zone_id: Text | None = None

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        given = (self.date_format, self.date_time_format, self.time_zone_id)
        days, moments, zone = [await scope.text(each) for each in given]
        change = partial(_with_times, days, moments, zone) if days or moments or zone else iter
        return await self.convert(scope, _plain("ion"), change, await self.layout(scope))


@spec
class Csv(Conversion):
    format: ClassVar[str] = "csv"

    header: bool = True
    field_separator: Text | None = None
    text_delimiter: Text | None = None

    async def options(self, scope: FlowScope) -> Values:
        delimiter = (await scope.text(self.field_separator)).replace("\\t", "\t")
        return {"header": self.header, "delimiter": delimiter, "quote": await scope.text(self.text_delimiter)}


@reader("Csv")
@spec
class CsvToIon(Csv, ToIon):
    inert = (*FlowTask.inert, "skipEmptyRows", "errorOnDifferentFieldCount")

    skip_rows: int = 0

    async def options(self, scope: FlowScope) -> Values:
        return await Csv.options(self, scope) | {"skip": self.skip_rows}

    def change(self, batches: Batches) -> Batches:
        return batches if self.header else ([[*row.values()] for row in batch] for batch in batches)


@writer("Csv")
@spec
class IonToCsv(Csv, FromIon):
    line_delimiter: Text | None = None
    always_delimit_text: bool = False

    async def options(self, scope: FlowScope) -> Values:
        line_end = (await scope.text(self.line_delimiter)).replace("\\r", "\r").replace("\\n", "\n") or "\n"
        return await Csv.options(self, scope) | {"line_end": line_end, "quote_all": self.always_delimit_text}


@spec
class Json(Conversion):
    format: ClassVar[str] = "jsonl"

    new_line: bool = True

    async def options(self, scope: FlowScope) -> Values:
        return {} if self.new_line else {"format": "json"}


@reader("Json")
@spec
class JsonToIon(Json, ToIon):
    pass


@writer("Json")
@spec
class IonToJson(Json, FromIon):
    pass


@reader("Xml")
@spec
class XmlToIon(ToIon):
    format: ClassVar[str] = "xml"

    query: Text | None = None

    async def options(self, scope: FlowScope) -> Values:
        return {"element": await scope.text(self.query)}


@writer("Xml")
@spec
class IonToXml(FromIon):
    format: ClassVar[str] = "xml"

    root_name: Text | None = None

    async def options(self, scope: FlowScope) -> Values:
        return {"root": await scope.text(self.root_name) or "items", "element": "item"}


@reader("Avro")
@spec
class AvroToIon(ToIon):
    format: ClassVar[str] = "avro"


@reader("Parquet")
@spec
class ParquetToIon(ToIon):
    format: ClassVar[str] = "parquet"


@writer("Avro")
@spec
class IonToAvro(Conversion):
    format: ClassVar[str] = "avro"
    inert: ClassVar[tuple[str, ...]] = (*FlowTask.inert, "strictSchema", "inferAllFields")

    schema: Dynamic | None = None

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        return await self.convert(scope, _plain("ion"), iter, _plain("avro", await scope.render(self.schema)))


@writer("Parquet")
@spec
class IonToParquet(IonToAvro):
    inert = (*IonToAvro.inert, "compressionCodec", "parquetVersion", "rowGroupSize", "pageSize", "dictionaryPageSize")

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        schema = await scope.render(self.schema)
        return await self.convert(scope, _plain("ion"), partial(_typed, schema) if schema else iter, _plain("parquet"))


def _plain(format: str, schema: Any = None) -> "Layout":
    from flowmill.files.rows import Layout

    return Layout(format=format, schema=schema)


def _write(target: IO[bytes], layout: "Layout", batches: Batches) -> int:
    from flowmill.files.rows.formats import for_writing, write_table
    from flowmill.files.rows.table import Spool

    layout = for_writing("", layout)
    with closing(Spool()) as table:
        table.extend(batches)
        write_table(target, layout, table)
    return table.count


def _typed(schema: Any, batches: Batches) -> Batches:
    """The rows as an Avro schema has them."""
    from tempfile import TemporaryFile

    from flowmill.files.rows.avro_arrow import arrow_batches

    with TemporaryFile() as file:
        _write(file, _plain("avro", schema), batches)
        file.seek(0)
        yield from arrow_batches(file)


def _with_times(days: str, moments: str, zone_name: str, batches: Batches) -> Batches:
    """With dates and times written by the patterns that are given."""
    from flowmill.expressions.pebble.date_patterns import write_date, zone_named

    def shaped(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: shaped(item) for key, item in value.items()}
        if isinstance(value, list):
            return [*map(shaped, value)]
        if isinstance(value, datetime):
            value = value.astimezone(zone) if zone and value.tzinfo else value
            return write_date(value if value.tzinfo else value.replace(tzinfo=UTC), moments, None) if moments else value
        if isinstance(value, date) and days:
            return write_date(datetime.combine(value, time(), UTC), days, None)
        return value

    zone = zone_named(zone_name) if zone_name else None
    return map(shaped, batches)
