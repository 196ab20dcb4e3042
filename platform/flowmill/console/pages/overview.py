"""The first page."""

from flowmill.console import kit
from flowmill.console.frame import Entry, page
from flowmill.console.visit import Visit


@page("/", "Overview", Entry(0, "space_dashboard"))
async def overview(visit: Visit) -> None:
    kit.heading("Overview")
    runs = (await (await visit.ops()).runs.list(limit=10))["runs"]
    with kit.card("Latest runs", flush=True):
        kit.table(["Name", "State", "Started"], [(run["name"], run["state"], run["started"]) for run in runs])
