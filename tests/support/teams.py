"""Users in every relation to `owner`, who has a workflow `report` in `finance`, a secret, documents and a run."""

import json
from dataclasses import dataclass

from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.core.problem import Denied
from tests.support.definitions import compute, task, workflow

USERS = {
    "owner": {"project": "books"},
    "delegate": {},
    "member": {},
    "friend": {},
    "by-domain@example.com": {},
    "colleague": {"project": "books"},
    "onlooker": {"project": "sales", "viewable": ["books"]},
    "stranger": {"project": "sales"},
    "admin": {},
}
SECRET = "the-finance-key"


def saving(name, value):
    return task("document", "save", config={"action": "save"}, documents={name: repr(value)})


def searching(**filters):
    return task("document", "find", config={"action": "search"}, filters=filters, outputs={"found": "$['documents']"})


def calling(name, **keys):
    return task("workflow", "call", workflow={"name": name}, outputs={"result": "$"}, **keys)


def reading_secret(name, **keys):
    read = compute("read", {"key": "$.get('key')"}, connector={"name": "openai"})
    return workflow(name, read, outputs=["key"], context_variables={"openai": {"key": "$KEY"}}, **keys)


@dataclass
class Team:
    mill: Flowmill
    tokens: dict
    run: str = ""
    document: str = ""

    async def ops(self, user):
        return Operations(self.mill, await self.mill.users.authenticate(self.tokens[user]))

    async def save(self, user, definition):
        [(kind, body)] = definition.items()
        return await (await self.ops(user)).definitions.save_body(kind, body)

    async def outputs(self, user, definition, **inputs):
        """Of a workflow that the user saves and runs. Its failure is raised."""
        name = (await self.save(user, definition))["definitions"][0]["name"]
        run = await (await self.ops(user)).runs.start(name, inputs)
        if error := run["error"]:
            raise Denied(error["code"], error["cause"])
        return run["outputs"]

    async def flow(self, user, step, namespace=None):
        """The execution of a flow of one task, which the user saves and runs."""
        name = user.partition("@")[0]
        namespace, step = namespace or name, {"id": "one", **step, "type": f"io.kestra.plugin.{step['type']}"}
        ops = await self.ops(user)
        await ops.definitions.save(json.dumps({"id": name, "namespace": namespace, "tasks": [step]}))
        return await ops.executions.result((await ops.executions.start(f"{namespace}/{name}", {}))["id"])

    async def share(self, name, by="owner", **changes):
        return await (await self.ops(by)).teams.share(name, **changes)


def own(user, *tasks, **keys):
    return workflow(f"of-{user.partition('@')[0]}", *tasks, **keys)


async def team_in(mill):
    team = Team(mill, {})
    for name, projects in USERS.items():
        await mill.users.save(name, "admin" if name == "admin" else "editor", **projects)
        team.tokens[name] = (await mill.users.issue(name))[1]
    steps = saving("orders", {"total": 7}), task("log", "say", config={"message": "confidential"})
    jobs = [{"name": "nightly", "cron": "0 3 * * *"}]
    await team.save("owner", workflow("report", *steps, namespace="finance", jobs=jobs, keep={"mark": 0}))
    owner = await team.ops("owner")
    await owner.secrets.set("finance.KEY", SECRET)
    await owner.kv.set("finance", "rate", 3)
    team.run = (await owner.runs.start("report"))["id"]
    team.document = (await owner.documents.search("finance/orders"))["documents"][0]["_id"]
    await team.share("report", "admin", delegates=["delegate"], shared=["friend", "@example.com"], public=True)
    await team.share("finance", kind="namespace", delegates=["member"])
    return team


MEMBERS = {"owner", "member", "admin"}
EDITORS = MEMBERS | {"delegate"}
CALLERS = EDITORS | {"friend", "by-domain@example.com"}
VIEWERS = CALLERS | {"colleague", "onlooker"}
