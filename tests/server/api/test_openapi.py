import asyncio
import os
import re
from urllib.parse import urljoin

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.support.definitions import compute, install, workflow
from tests.support.provider import Provider
from tests.support.server import ADMIN_KEY, bearer, served

EXAMPLES = int(os.environ.get("FLOWMILL_TEST_EXAMPLES", "4"))
CHECKS = [status_code_conformance, content_type_conformance, response_schema_conformance]
MODEL = "openai/text-embedding-3-small"


async def test_the_document_types_every_route_of_ours_and_no_other(server):
    spec = (await server.http.get("/api/openapi.json")).json()
    schemathesis.openapi.from_dict(spec).validate()
    assert spec["components"]["securitySchemes"] == {"token": {"type": "http", "scheme": "bearer"}}
    for path, methods in spec["paths"].items():
        assert path.startswith("/api/")
        for operation in methods.values():
            answers = operation["responses"]
            assert operation["tags"] and operation["summary"]
            assert "401" in answers or operation["security"] == []
            assert "204" in answers or all(media["schema"] for media in answers["200"]["content"].values()), path


async def test_the_docs_load_all_that_they_need_from_this_server(server):
    page = await server.http.get("/api/docs")
    assert "default-src 'self'" in page.headers["content-security-policy"]
    links = [link for link in re.findall(r'(?:src|href)="(.*?)"', page.text) if not link.startswith("data:")]
    assert len(links) == 3
    for link in links:
        assert "//" not in link
        assert (await server.http.get(urljoin("/api/docs", link))).status_code == 200


async def test_generated_requests_get_no_server_error_and_only_documented_answers(tmp_path):
    with Provider() as provider:
        # Whatever model a request names, the call goes to the stand-in.
        async with served(tmp_path, provider.environ, model="openai/gpt-4o-mini", embedding_model=MODEL) as server:
            await install(server.mill, workflow("known", compute("it", {"n": "1"}), outputs=["n"]))
            spec = (await server.http.get("/api/openapi.json")).json()
            for found in schemathesis.openapi.from_dict(spec).get_all_operations():
                await server.http.post("/api/definitions/known/rollback", json={"revision": 1})
                run = await server.http.post("/api/runs", json={"name": "known"})
                document = await server.http.post("/api/documents", json={"name": "known", "value": 1, "embed": True})
                real = {"name": "known", "run_id": run.json()["id"], "document_id": document.json()["_id"]}
                await asyncio.to_thread(fuzz, found.ok(), server.url, real)


def fuzz(operation, url, real):
    cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode])

    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases, st.booleans())
    def check(case, use_real):
        body = case.body if isinstance(case.body, dict) else {}
        if operation.path.startswith("/api/templates"):
            body.pop("source", None)  # it could be a git URL
        if isinstance(batch := body.get("batch"), dict):  # either could name a bucket
            batch.update({key: f"./{batch[key]}" for key in ("from", "to") if isinstance(batch.get(key), str)})
        if "model" in body:
            body["model"] = MODEL
        for fields in (case.path_parameters or {}, body) if use_real else ():
            fields.update({key: real[key] for key in fields.keys() & real.keys()})
        response = case.call(url, headers=bearer(ADMIN_KEY), allow_redirects=False)
        assert response.status_code < 500, (case.as_curl_command(), response.text)
        if response.status_code not in (307, 405) and b"Invalid HTTP request" not in response.content:
            case.validate_response(response, checks=CHECKS, excluded_checks=[])

    check()
