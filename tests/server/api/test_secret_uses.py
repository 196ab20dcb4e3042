"""What definitions ask of the vault and of the KV store is listed only for those who reach it."""

import yaml

from tests.support.definitions import compute, workflow
from tests.support.server import bearer


async def save(server, name, secret, **keys):
    body = workflow(name, compute("one", {"n": "1"}), context_variables={"shop": {"key": secret}}, **keys)
    assert (await server.http.post("/api/definitions", json={"source": yaml.dump(body)})).is_success


async def test_a_use_names_the_nearest_secret_and_stays_within_its_namespace(server):
    await save(server, "inside", "$KEY", namespace="finance.eu")
    await save(server, "outside", "$KEY")
    await server.http.put("/api/secrets/finance.KEY", json={"value": "a secret"})
    await server.http.put("/api/kv/common/count", json={"value": 1})
    await server.token("editor")
    await server.http.put("/api/sharing/finance?kind=namespace", json={"owner": "a-editor"})

    async def seen(headers):
        uses = (await server.http.get("/api/secret-uses", headers=headers)).json()
        namespaces = (await server.http.get("/api/kv", headers=headers)).json()
        return [(use["name"], use["secret"], use["missing"]) for use in uses], namespaces

    missing = ("outside", "KEY", True)
    assert await seen({}) == ([missing, ("inside", "finance.KEY", False)], ["common", "finance.eu"])
    assert await seen(bearer(await server.token("viewer"))) == ([missing], ["common"])
