"""docs/bigquery.md, against a stand-in."""

import asyncio
import time

from flowmill.app.operations import Operations
from tests.bigquery.test_jobs import paused
from tests.limits.clocks import skipping
from tests.limits.limit import Refused, limit, mill_in
from tests.limits.runs import outputs_of
from tests.support.bigquery import BigQuery, query

HOUR = 3600


@limit(8, "did not confirm", over=11)
async def bigquery_cancel_seconds(size, folder):
    def slowly(request):
        clock.ahead += size
        time.sleep(0.3)
        return google._answer(request)

    with BigQuery() as google:
        google.holding = True
        async with mill_in(folder, {"BIGQUERY_EMULATOR_HOST": google.url}) as mill, skipping() as clock:
            active = mill.engine.active[run_id := await paused(mill, query())]
            (name,) = google.jobs
            google.on(f"POST /bigquery/v2/projects/acme/jobs/{name}/cancel", slowly)
            active.cancel()
            await active.result()
            await asyncio.sleep(0.5)
            assert clock.ahead == size
            if warnings := (await Operations(mill).runs.search_logs(run=run_id, level="warning"))["lines"]:
                raise Refused(warnings)


@limit(23 * HOUR - 60, "started anew", over=23 * HOUR + 60)
async def bigquery_rows_seconds(size, folder):
    """The job ends while no process runs, this long before the resume."""
    with BigQuery() as google:
        google.holding, environ = True, {"BIGQUERY_EMULATOR_HOST": google.url}
        async with mill_in(folder, environ) as mill:
            run_id = await paused(mill, query())
        google.holding = False
        (job,) = google.jobs.values()
        google._advanced(job)["statistics"]["endTime"] = str(int(1000 * (time.time() - size)))
        job["configuration"]["query"]["destinationTable"] = {"projectId": "acme", "datasetId": "_a", "tableId": "a"}
        async with mill_in(folder, environ) as mill:
            assert outputs_of(await (await mill.engine.resume(run_id)).result())["result"]["rows"] == [{"id": 1}]
        if len(google.jobs) > 1:
            raise Refused("started anew")
