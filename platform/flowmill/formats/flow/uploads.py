"""FILE inputs, on their way into internal storage."""

import asyncio

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings
from flowmill.files.local import project_file
from flowmill.formats.flow.inputs import Input
from flowmill.formats.flow.names import nested
from flowmill.formats.flow.scope import FlowScope
from flowmill.formats.flow.storage import Storage, is_uri, locate


def check_files(inputs: list[Input], values: Values, settings: Settings) -> None:
    """Raises for a file that is named and is not there."""
    for each in inputs:
        if each.type == "FILE" and isinstance(reference := each.given_in(values), str):
            if is_uri(reference):
                locate(settings.home, reference)
            elif Storage(settings, "", "", "", "").input_file(reference) is None:
                cause = f"the input {each.id!r} is {reference[:60]!r}, which is no upload or project file"
                fix = f"give a path in the project, or send the file, as in --file {each.id}=rows.csv"
                raise FlowmillError("bad-input", cause, fix)


def project_paths(inputs: list[Input], values: Values, settings: Settings) -> list[str]:
    """Those among the FILE inputs, as against uploads, URIs and content."""
    given = (each.given_in(values) for each in inputs if each.type == "FILE")
    return [each for each in given if isinstance(each, str) and project_file(each, settings)]


async def with_files_stored(inputs: list[Input], values: Values, scope: FlowScope) -> Values:
    """With a URI for each file. The very same map, if there is nothing to store."""
    uris = {}
    for each in inputs:
        given = each.given_in(values) if each.type == "FILE" else None
        if isinstance(given, bytes):
            uris[each.id] = await scope.storage.put(each.id + each.extension, given)
        elif given is not None and not is_uri(given):
            uris[each.id] = await asyncio.to_thread(scope.storage.take_input, given)
    return nested((each.id, uris.get(each.id, each.given_in(values))) for each in inputs) if uris else values
