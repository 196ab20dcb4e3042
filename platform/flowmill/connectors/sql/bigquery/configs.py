"""From a task's options to the configuration of each kind of job. The keys are those of Google's API."""

from typing import Any

from google.cloud import bigquery

from flowmill.connectors.sql.bigquery.options import DISPOSITIONS, FORMATS, Options
from flowmill.connectors.sql.bigquery.values import parameter
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError


def for_query(options: Options, values: Values, dataset: Values | None, table: Any = None) -> bigquery.QueryJobConfig:
    query = dialect(options) | {
        "priority": options.priority.upper(),
        "useQueryCache": options.cache,
        "maximumBytesBilled": options.max_bytes and str(max(1, int(options.max_bytes))),
        "defaultDataset": dataset,
    }
    if table:
        query |= {"destinationTable": table.to_api_repr(), "writeDisposition": DISPOSITIONS[options.mode]}
        query |= {"allowLargeResults": options.legacy or None}
    config: bigquery.QueryJobConfig = _config(bigquery.QueryJobConfig, "query", query, options)
    if values:
        config.query_parameters = [parameter(name, value) for name, value in values.items()]
    return config


def dialect(options: Options) -> Values:
    """What a query and a view have in common."""
    udfs = [{"resourceUri" if udf.startswith("gs://") else "inlineCode": udf} for udf in options.udfs or ()]
    return {"useLegacySql": options.legacy} | ({"userDefinedFunctionResources": udfs} if udfs else {})


def for_load(options: Options, name: str, *, guess_columns: bool) -> bigquery.LoadJobConfig:
    form, delimiter = _format(options, name)
    load: Values = {"sourceFormat": form, "writeDisposition": DISPOSITIONS[options.mode]}
    if form == "CSV":
        load |= {"fieldDelimiter": delimiter, "skipLeadingRows": int(options.header), "allowQuotedNewlines": True}
    if form == "AVRO":
        load["useAvroLogicalTypes"] = True
    if guess_columns and form in (FORMATS["csv"], FORMATS["json"]) and "schema" not in (options.job or {}):
        load["autodetect"] = True
    config: bigquery.LoadJobConfig = _config(bigquery.LoadJobConfig, "load", load, options)
    return config


def for_export(options: Options, name: str) -> bigquery.ExtractJobConfig:
    form, delimiter = _format(options, name)
    compression = options.compression or ("gzip" if name.lower().endswith(".gz") else "none")
    extract: Values = {"destinationFormat": form, "compression": compression.upper()}
    if form == "CSV":
        extract |= {"fieldDelimiter": delimiter, "printHeader": options.header}
    if form == "AVRO":
        extract["useAvroLogicalTypes"] = True
    config: bigquery.ExtractJobConfig = _config(bigquery.ExtractJobConfig, "extract", extract, options)
    return config


def for_copy(options: Options) -> bigquery.CopyJobConfig:
    copy = {"writeDisposition": DISPOSITIONS[options.mode]}
    config: bigquery.CopyJobConfig = _config(bigquery.CopyJobConfig, "copy", copy, options)
    return config


def _config(kind: Any, key: str, fields: Values, options: Options) -> Any:
    fields = fields | (options.job or {})
    return kind.from_api_repr({key: {name: value for name, value in fields.items() if value is not None}})


def _format(options: Options, name: str) -> tuple[str, str]:
    """With the delimiter, should it be CSV."""
    form = options.format or name.lower().removesuffix(".gz").rpartition(".")[2]
    if form not in FORMATS:
        fix = f"set `format` to one of {', '.join(FORMATS)}"
        raise FlowmillError("unknown-format", f"the name {name[-100:]!r} tells no format that BigQuery takes", fix)
    return FORMATS[form], options.delimiter or ("\t" if form == "tsv" else ",")
