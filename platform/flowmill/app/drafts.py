"""Definitions that come as text and not as files. Whatever they name, no file of this machine is read for them."""

import asyncio
import re
from collections import Counter
from dataclasses import replace

from flowmill.connectors import check_connector
from flowmill.core.definition import Definition
from flowmill.core.jsontext import to_json
from flowmill.core.problem import Problem, nearest, refuse_errors
from flowmill.core.settings import Settings
from flowmill.formats.workflow import read_definitions
from flowmill.formats.yaml_writer import dump_yaml
from flowmill.gallery.bundle import Bundle
from flowmill.gallery.checks import Lookup, flow_problems, reference_problems
from flowmill.gallery.contents import MAX_ATTACHMENT_MEGABYTES
from flowmill.models import is_model_connector

FILE = "source"
"""Stands where a problem's position has a file's name."""


async def read_draft(
    source: str, attachment: str | None, only: str | None, stored: Lookup, settings: Settings
) -> tuple[list[Definition], list[Problem]]:
    """Strictly, but for the warnings that the stored text has too.

    A connector that names a file and is given no `attachment` keeps the stored one.
    """
    found, problems = await asyncio.to_thread(read_definitions, _clean(source), FILE)
    problems = await _new_as_errors(problems, found, stored)
    chosen = [each for each in found if only in (None, each.name, f"{each.kind}:{each.name}")]
    if not chosen and not problems:
        cause = f"the text does not define {'anything' if only is None else repr(only[:200])}"
        problems.append(Problem("no-definition", cause, nearest(only or "", (each.name for each in found))))
    if attachment and not problems:
        problems += _attachment_problems(attachment, chosen)
    definitions = []
    for each in chosen:
        if each.kind == "connector":
            old = await stored("connector", each.name) if attachment is None and each.body.get("filename") else None
            each = replace(each, attachment=old.attachment if old else _clean(attachment or ""))
            problems += await asyncio.to_thread(_connector_problems, each)
        elif each.kind == "skill" and each.body.get("references"):
            cause = "the files under `references` do not come with this text, so they are not stored"
            problems.append(Problem("references-left-out", cause, "install it as a template", each.at, "warning"))
        definitions.append(each)
    problems += await asyncio.to_thread(flow_problems, definitions, settings)
    return definitions, problems + await reference_problems(Bundle("", definitions=definitions), stored)


async def _new_as_errors(problems: list[Problem], found: list[Definition], stored: Lookup) -> list[Problem]:
    """A template is installed with its warnings, and an edit need not mend what it did not break."""
    earlier = [await stored(each.kind, each.name) for each in found] if problems else []
    known = Counter[tuple[str, str]]()
    for source in {each.source for each in earlier if each}:
        _, old = await asyncio.to_thread(read_definitions, source, FILE)
        known.update((problem.code, problem.cause) for problem in old)
    judged = []
    for problem in problems:
        known[key := (problem.code, problem.cause)] -= 1
        judged.append(problem if known[key] >= 0 else replace(problem, severity="error"))
    return judged


def readable(source: str) -> list[Definition]:
    """Those that are sound in themselves, whatever they refer to."""
    return read_definitions(_clean(source), FILE)[0]


def renamed(definition: Definition, name: str) -> Definition:
    """A copy, which keeps the comments and layout of a source that holds nothing else."""
    if definition.kind == "flow":
        return _renamed_flow(definition, name)
    body = {**definition.body, "name": name}
    for key in ("context-variables", "context_variables"):
        # A connector may hold its settings under its own name.
        if definition.kind == "connector" and isinstance(body.get(key), dict):
            body[key] = {name if each == definition.name else each: value for each, value in body[key].items()}
    written = rf"""(?<=\bname:)( +)(["']?){re.escape(definition.name)}\2(?=\s*(?:[,}}#]|$))"""
    source = re.sub(written, lambda m: m[1] + to_json(name).decode(), definition.source, count=1, flags=re.MULTILINE)
    found, problems = read_definitions(source, FILE)
    if [each.body for each in found] != [body]:
        found, problems = read_definitions(dump_yaml({definition.kind: body}), FILE)
    refuse_errors(problems)
    return replace(found[0], attachment=definition.attachment)


def _renamed_flow(definition: Definition, name: str) -> Definition:
    namespace, _, flow_id = name.rpartition("/")
    names = {"id": flow_id, "namespace": namespace or definition.body["namespace"]}
    source = re.sub(r"(?m)^(id|namespace):.*", lambda m: f"{m[1]}: {to_json(names[m[1]]).decode()}", definition.source)
    found, problems = read_definitions(source, FILE)
    if [each.body for each in found] != [definition.body | names]:
        found, problems = read_definitions(dump_yaml(definition.body | names), FILE)
    refuse_errors(problems)
    return found[0]


def _clean(text: str) -> str:
    """As a file's text is read."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def _attachment_problems(attachment: str, definitions: list[Definition]) -> list[Problem]:
    if len(attachment.encode(errors="surrogatepass")) > MAX_ATTACHMENT_MEGABYTES * 2**20:
        return [Problem("file-too-large", f"the attachment is over {MAX_ATTACHMENT_MEGABYTES} MB", "shorten it")]
    if (connectors := sum(each.kind == "connector" for each in definitions)) != 1:
        cause = f"an attachment belongs to one connector, and this text has {connectors}"
        return [Problem("stray-attachment", cause, "send each connector by itself, and others without an attachment")]
    return []


def _connector_problems(connector: Definition) -> list[Problem]:
    if not connector.attachment and is_model_connector(connector.name):
        return []
    if not connector.attachment and (file := connector.body.get("filename")):
        cause = f"the connector names the file {file!r:.200}, whose text was not sent"
        return [Problem("missing-attachment", cause, "send that text as `attachment`", connector.at)]
    return check_connector(connector)
