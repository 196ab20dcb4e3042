"""The README, the tutorial and the guides, typed as they are written but for addresses, keys and delays."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

from tests.support.manual import STAYS, blocks
from tests.support.needs import missing
from tests.support.s3 import s3  # noqa: F401


def test_the_readme(reader, provider, s3):  # noqa: F811
    s3.put("reviews/one.csv", "text\nLovely.\n")
    reader.environ |= s3.environ
    reader.own |= {"s3://media": s3.root, "source .venv/bin/activate\n": ""}
    reader.own = {f"flowmill serve   {STAYS}\n": ""} | reader.own  # the tutorial's test types this line
    installing, *rest = blocks("README.md")
    assert installing.text.startswith("make demo")
    printed = reader.follow(rest)
    assert "guided tour" in provider.chats[0].user
    assert re.search(r'"labels": \[\s*"positive",\s*"positive"', printed)
    assert json.loads(s3.get("labels.jsonl"))["output"] == {"sentiment": "positive"}


def test_the_tutorial(reader, provider, s3):  # noqa: F811
    if not shutil.which("aws"):
        missing("the tutorial calls the aws command")

    def step(number):
        return reader.follow(blocks("docs/tutorial.md", f"{number}. "))

    reader.environ["AWS_ENDPOINT_URL"] = s3.endpoint
    reader.own["aws s3"] = f"aws --endpoint-url {s3.endpoint} s3"  # an old one ignores the variable
    reader.own |= {"my-bucket": s3.name, "interval: 60": "interval: 0.5", "YOUR_OPENAI_KEY": provider.KEY}
    reader.own |= {"YOUR_KEY_ID": s3.variables["access_key_id"], "YOUR_SECRET_KEY": s3.variables["secret_access_key"]}
    step(2)
    assert step(3).count("positive") == 2
    assert re.findall(r'"rows": (\d+)', step(4)) == ["2", "1"]
    assert "a review is labelled once" in step(5)
    del reader.environ["OPENAI_API_KEY"]
    assert "openai/gpt-5-mini" in step(6)
    assert len(provider.chats) == 5
    assert '"rows": 2' in step(7)

    *scheduling, looking = blocks("docs/tutorial.md", "8. ")
    reader.follow(scheduling)
    reader.wait_for(lambda: len(s3.list("labels/")) == 2)
    printed = reader.follow([looking])
    assert "label-reviews/often" in printed and printed.count(".jsonl") == 2
    assert len(provider.chats) == 8


def guide(reader, job):
    return reader.follow(blocks("docs/guides.md", job))


def test_every_guide_has_a_test():
    jobs = {re.sub(r"\W", "_", each.heading.lower()) for each in blocks("docs/guides.md")}
    assert {job for job in jobs if f"test_{job}" not in globals()} == set()


def test_label_a_million_rows(reader, provider):
    guide(reader, "Label a million rows")
    assert (reader.folder / "labels.csv").read_text().count("positive") == len(provider.chats) == 4


def test_answer_from_my_documents(reader, provider):
    guide(reader, "Answer from my documents")
    assert "closed on Fridays" in provider.chats[0].user


def test_serve_a_chat_endpoint(reader, provider):
    if not shutil.which("curl"):
        missing("the guide calls curl")
    provider.script("On Saturday.")
    assert '"content":"On Saturday."' in guide(reader, "Serve a chat endpoint")


def test_ask_a_person_first(reader):
    guide(reader, "Ask a person first")
    assert reader.running.wait() == 0 and len(list(reader.folder.glob("digests/*"))) == 1


def test_move_a_table_nightly(reader):
    assert '"copied": 2' in guide(reader, "Move a table nightly")
    with closing(sqlite3.connect(reader.folder / "shop.db")) as shop, shop:
        shop.execute("insert into orders values (3, 7)")
    assert '"copied": 1' in reader.type("flowmill run copy-orders")
    with closing(sqlite3.connect(reader.folder / "warehouse.db")) as warehouse:
        assert warehouse.execute("select * from orders").fetchall() == [(1, 9), (2, 5), (3, 7)]


def test_test_and_compare_prompts(reader):
    assert "within noise" in guide(reader, "Test and compare prompts")
