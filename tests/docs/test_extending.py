"""The package of docs/extending.md, built and found as an installed one is."""

import json
import zipfile

from tests.support.api import Api, Reply
from tests.support.manual import blocks


def test_a_package_adds_a_task_type_a_provider_and_an_event_source(reader, tmp_path):
    reader.own["< 0.1"] = "<= 1"
    reader.follow(blocks("docs/extending.md"))
    reader.type("python -m hatchling build -t wheel")
    with zipfile.ZipFile(next(reader.folder.glob("dist/*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")

    with Api() as api:
        answer = {"text": '{"sentiment": "neutral"}', "read": 7, "written": 3}
        api.on("POST /talk", Reply("busy", 503), answer)
        reader.environ |= {"PYTHONPATH": str(tmp_path / "site"), "ACME_BASE_URL": api.url, "ACME_API_KEY": "its-key"}
        reader.type("echo Fine. > in.txt; flowmill batch sentiment --model acme/small --from in.txt --to out.jsonl")
    assert json.loads((reader.folder / "out.jsonl").read_text())["output"] == {"sentiment": "neutral"}
    [_, request] = api.requests
    assert (request.headers["Key"], request.json["model"]) == ("its-key", "small")

    reader.type("flowmill serve # keeps running")
    reader.wait_for(lambda: "of the disk is free" in reader.type("flowmill runs logs --search free"))
