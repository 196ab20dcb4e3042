"""Fill a project's home with a week of a small shop's work, to look at in the console: python -m benchmarks.seed FOLDER

It all goes through the API, with the clock set back. Models are the mock, which echoes. Then run `flowmill serve` in
the folder, and sign in with the token that this prints.
"""

import argparse
import asyncio
import json
import random
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

from benchmarks.harness import HERE, provider
from flowmill import AsyncClient, Flowmill
from flowmill.access.rights import Role
from flowmill.server.serving import serving

DAYS = 7
SCHEDULES = ("daily-digest/every-morning", "shop.warehouse/stock-report/weekdays")
USERS: dict[str, tuple[Role, str]] = {
    "operations": ("admin", ""),
    "support-desk": ("editor", "support"),
    "storefront": ("runner", "website"),
    "reporting": ("viewer", ""),
}
TICKETS = [
    "I was charged twice for one order, and would like a refund.",
    "The parcel was due on Monday and has not come.",
    "How do I change the address on my account?",
    "Is the rye flour milled in the same place as nuts?",
    "The bag had split in the box. Can you send another?",
    "The link to reset my password has expired.",
    "Do you deliver to the islands?",
    "Can I have an invoice with our company's tax number?",
]
ARTICLES = {
    "delivery": "Orders leave the mill within two working days. The islands take three days more.",
    "returns": "Unopened bags can be returned within 30 days. We pay the postage if they arrived damaged.",
    "allergens": "All our flour is milled in a building that also handles wheat, and never nuts.",
    "invoices": "Every order has an invoice under Account, where you can add a tax number.",
}


async def seed(folder: Path, variables: dict[str, str]) -> dict[str, str]:
    """Gives an admin's token, and the ids of some runs that are worth a look."""
    async with Flowmill(folder / ".flowmill", None, variables) as mill, AsyncExitStack() as opened:
        url, tokens = await opened.enter_async_context(serving(mill, port=0)), {}
        for name, (role, project) in USERS.items():
            await mill.users.save(name, role, project=project)
            tokens[name] = (await mill.users.issue(name))[1]
        admin, desk, shop, _ = [await opened.enter_async_context(AsyncClient(url, each)) for each in tokens.values()]
        await _furnish(admin)
        dice = random.Random(1)
        for hours in range(DAYS * 24, 0, -3):
            with _clock_back(hours * 3600 - dice.randrange(7200)):
                await _some_work(desk, shop, dice)
        return {"token": tokens["operations"]} | await _latest_work(admin)


@contextmanager
def _clock_back(seconds: int) -> Iterator[None]:
    now = time.time_ns
    with patch("time.time_ns", lambda: now() - seconds * 10**9), patch("time.time", lambda: now() / 1e9 - seconds):
        yield


async def _furnish(api: AsyncClient) -> None:
    await api.templates.install("knowledge-base")
    await api.secrets.set("PAYMENTS_KEY", "only-for-show")
    for file in sorted((HERE / "showcase").glob("*.yml"), reverse=True):
        await api.definitions.save(file.read_text())
    first = (await api.definitions.get("triage-tickets"))["source"]
    await api.definitions.save(first.replace("concurrent: 3", "concurrent: 4"))
    for name in SCHEDULES:  # or they would fire as the clock jumps
        await api.schedules.pause(name)
    for topic, text in ARTICLES.items():
        await api.documents.save("help-articles", {"text": text}, {"topic": topic})
    for key, value in {"reorder-below": 20, "sites": ["north", "south", "harbour"], "supplier": "valley-farm"}.items():
        await api.kv.set("shop.warehouse", key, value)


async def _some_work(desk: AsyncClient, shop: AsyncClient, dice: random.Random) -> None:
    def queue() -> dict[str, object]:
        return {"tickets": dice.sample(TICKETS, dice.randint(2, 8)), "on_duty": 0 if dice.random() < 0.12 else 3}

    questions = [{"messages": [{"role": "user", "content": each}]} for each in dice.sample(TICKETS, dice.randint(1, 7))]
    await asyncio.gather(
        *(desk.runs.start("triage-tickets", queue()) for _ in range(dice.randint(1, 5))),
        *(shop.runs.start("help-desk", question) for question in questions),
        desk.runs.start("shop.warehouse/stock-report", {"short": dice.random() < 0.25}, kind="flow"),
    )


async def _latest_work(api: AsyncClient) -> dict[str, str]:
    first_day = datetime.now(UTC).date() - timedelta(days=3)
    for name in SCHEDULES:
        await api.schedules.resume(name)
        await api.schedules.backfill(name, first_day.isoformat())
    reviews = [
        {"review": None if number % 40 == 7 else f"{text} ({number})"} for number, text in enumerate(TICKETS * 25)
    ]
    made = {
        "batch": (await api.batches.start({"from": reviews, "workflow": "rate-review"}))["id"],
        "cancelled": (await api.runs.start("refund", wait=False))["id"],
        "waiting": (await api.runs.start("refund", wait=False))["id"],
        "flow": (await api.runs.start("shop.warehouse/stock-report", {"short": True}, kind="flow"))["id"],
        "parent": (await api.run("daily-digest"))["id"],
        "chat": (await api.run("help-desk", {"messages": [{"role": "user", "content": TICKETS[6]}]}))["id"],
        "failed": (await api.runs.start("triage-tickets", {"tickets": TICKETS, "on_duty": 0}))["id"],
        "success": (await api.run("triage-tickets", {"tickets": TICKETS}))["id"],
    }
    await api.runs.cancel(made["cancelled"])
    return made


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    with provider("--latency-ms", 120) as mock:
        print(json.dumps(asyncio.run(seed(parser.parse_args().folder.resolve(), mock.variables)), indent=2))
