"""A stand-in for BigQuery's REST API on loopback. It keeps jobs and tables, and runs no SQL."""

import re
import time
from urllib.parse import parse_qs

from tests.support.api import Api, Reply
from tests.support.control import ran

LOCATION = "europe-west2"


def refusal(status, reason, message):
    return Reply(
        {"error": {"code": status, "message": message, "errors": [{"reason": reason, "message": message}]}}, status
    )


class BigQuery(Api):
    """Every query gives `columns` and `rows`. While `holding`, jobs run on. `failures` end the next jobs."""

    def __init__(self):
        super().__init__(self._answer)
        self.jobs, self.tables, self.uploads, self.dry_runs, self.failures = {}, {}, [], [], []
        self.columns, self.rows = [{"name": "id", "type": "INTEGER"}], [["1"]]
        self.holding, self.page = False, 1000

    def sent(self, kind):
        """The configurations of the jobs of a kind that exist."""
        return [job["configuration"][kind] for job in self.jobs.values() if kind in job["configuration"]]

    def _answer(self, request):
        if request.path == "/token":
            return {"access_token": f"for-{parse_qs(request.body.decode())['grant_type'][0][-10:]}", "expires_in": 3600}
        if request.path.startswith("/upload/"):
            self._uploading = request.json
            return Reply(headers={"Location": f"{self.url}/chunks"})
        if request.path == "/chunks":
            self.uploads.append(request.body)
            return self._insert(self._uploading)
        project, kind, rest = re.fullmatch(r"/bigquery/v2/projects/([^/]+)/(\w+)/?(.*)", request.path).groups()
        if kind == "datasets":
            return self._table(request, project, *rest.split("/")[::2])
        if not rest:
            return self._insert(request.json)
        name, _, action = rest.partition("/")
        if name not in self.jobs or request.query.get("location") != LOCATION:
            return refusal(404, "notFound", f"Not found: Job {project}:{name}")
        job = self.jobs[name]
        if action == "cancel":
            job["status"] = {"state": "DONE", "errorResult": {"reason": "stopped", "message": "User cancelled"}}
            return {"job": job}
        return self._results(job, request.query) if kind == "queries" else self._advanced(job)

    def _insert(self, job):
        reference = job["jobReference"]
        reference["location"] = LOCATION
        if job["configuration"].get("dryRun"):
            self.dry_runs.append(job)
            found = {"totalBytesProcessed": "2048", "schema": {"fields": self.columns}}
            return job | {"status": {"state": "DONE"}, "statistics": {"query": found}}
        if reference["jobId"] in self.jobs:
            name = f"{reference['projectId']}:{LOCATION}.{reference['jobId']}"
            return refusal(409, "duplicate", f"Already Exists: Job {name}")
        self.jobs[reference["jobId"]] = job = job | {"status": {"state": "RUNNING"}}
        return self._advanced(job)

    def _advanced(self, job):
        if job["status"]["state"] == "DONE" or self.holding:
            return job
        job["status"] = {"state": "DONE"}
        if self.failures and (failure := self.failures.pop(0)):
            job["status"]["errorResult"] = {"reason": failure, "message": f"It ended as {failure}"}
            return job
        job["statistics"] = {
            "endTime": str(int(time.time() * 1000)),
            "query": {"totalBytesProcessed": "2048", "totalBytesBilled": "10485760", "statementType": "SELECT"},
            "load": {"outputRows": "2"},
            "extract": {"destinationUriFileCounts": ["2"]},
        }
        (work,) = (each for key, each in job["configuration"].items() if key != "labels")
        if table := work.get("destinationTable"):
            made = {"tableReference": table, "type": "TABLE", "schema": work.get("schema", {"fields": self.columns})}
            self.tables.setdefault(".".join(table[key] for key in ("projectId", "datasetId", "tableId")), made)
        return job

    def _results(self, job, query):
        start = int(query.get("pageToken", 0))
        end = start + min(self.page, int(query.get("maxResults", self.page)))
        page = {"jobReference": job["jobReference"], "jobComplete": True, "totalRows": str(len(self.rows))}
        page |= {
            "schema": {"fields": self.columns},
            "rows": [{"f": [{"v": v} for v in row]} for row in self.rows[start:end]],
        }
        return page | ({"pageToken": str(end)} if end < len(self.rows) else {})

    def _table(self, request, project, dataset, table=None):
        name = f"{project}.{dataset}.{table or request.json['tableReference']['tableId']}"
        if request.method == "POST":
            self.tables[name] = request.json | {"type": "VIEW"}
        elif name not in self.tables:
            return refusal(404, "notFound", f"Not found: Table {name}")
        elif request.method == "PATCH":
            self.tables[name] |= request.json
        elif request.method == "DELETE":
            del self.tables[name]
            return Reply(status=204)
        return self.tables[name]


def query(text="select 1", options=None, to=None, **keys):
    """A `sql` task whose result is the state's `result`."""
    config = {"url": "bigquery://acme/shop", "query": text, "options": options or {}} | (to or {})
    return {"type": "sql", "name": "ask", "config": config, "outputs": {"result": "$"}} | keys


def job(action, options=None, **config):
    config = {key.rstrip("_"): value for key, value in config.items()}
    config |= {"action": action, "url": "bigquery://acme/shop", "options": options or {}}
    return {"type": "bigquery", "name": action, "config": config, "outputs": {"result": "$"}}


async def result(mill, *tasks, **keys):
    run = await ran(mill, *tasks, **keys)
    assert run.error is None, run.error
    return run.outputs["state"]["result"]
