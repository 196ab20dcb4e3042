"""`flowmill schedules`"""

from argparse import ArgumentParser, Namespace
from shlex import quote

from flowmill.app.operations.schedules import ScheduleList, ScheduleView, SlotsView
from flowmill.app.wording import counted, local_time, problem_text
from flowmill.cli.arguments import Actions
from flowmill.cli.output import note, show, show_json, show_table
from flowmill.cli.process import OK
from flowmill.cli.session import connected, program


def define(parser: ArgumentParser) -> None:
    actions = Actions(parser)
    actions.add("list", list_, "List schedules and triggers, with their next and last firings", lists=True)
    named = [
        actions.add("show", show_, "Show one's coming and recent slots, also the skipped and missed", lists=True),
        actions.add("pause", pause, "Stop firing, and call off a backfill", lists=True),
        actions.add("resume", resume, "Fire again from the next slot, or switch an inactive agent on", lists=True),
        filling := actions.add("backfill", backfill, "Run the slots of a past range that have no run", lists=True),
    ]
    for action in named:
        action.add_argument("name", metavar="NAME", help="OWNER/JOB, or the name of the agent or workflow")
    filling.add_argument("--from", dest="start", required=True, metavar="TIME", help="in the schedule's time zone")
    filling.add_argument("--to", dest="end", metavar="TIME", help="included; a date means all that day (default: now)")


async def list_(args: Namespace) -> int:
    async with connected(args) as ops:
        return _show_listing(args, await ops.schedules.list())


async def pause(args: Namespace) -> int:
    async with connected(args, keeps=True) as ops:
        return _show_listing(args, await ops.schedules.pause(args.name))


async def resume(args: Namespace) -> int:
    async with connected(args, keeps=True) as ops:
        return _show_listing(args, await ops.schedules.resume(args.name))


async def show_(args: Namespace) -> int:
    async with connected(args) as ops:
        found = await ops.schedules.get(args.name)
    if args.json:
        show_json(found)
    else:
        has_slots = found["trigger"] == "schedule"
        facts = {
            "schedule": found["name"],
            "runs": found["target"],
            "kind": found["trigger"],
            "when": _when(found),
            "state": found["state"],
            "overlap": "allowed" if found["overlap"] else "skipped" if has_slots else "one at a time",
            "missed": has_slots and found["missed"],
            "backfill": found["backfill"] and f"{counted(found['backfill'], 'slot')} to go",
            "next": ", ".join(map(local_time, found["upcoming"])),
        }
        show_table((), (fact for fact in facts.items() if fact[1]))
        if found["history"]:
            show("")
            show_table(("slot" if has_slots else "fired", "state", "run"), map(_slots_row, found["history"]))
    _advise(args, ScheduleList(schedules=[found], firing=found["firing"]))
    return OK


async def backfill(args: Namespace) -> int:
    async with connected(args, keeps=True) as ops:
        asked = await ops.schedules.backfill(args.name, args.start, args.end)
    if args.json:
        show_json(asked)
    else:
        note(f"The range holds {counted(asked['slots'], 'slot')}, of which {asked['new']:,} will be run.")
    if asked["new"] and not asked["firing"]:
        note("No server is running, so they wait for `flowmill serve`.")
    return OK


def _show_listing(args: Namespace, listing: ScheduleList) -> int:
    if args.json:
        show_json(listing)
    else:
        empty = "There are no schedules. Give an agent or a workflow `jobs` to make one."
        headings = ("name", "kind", "when", "state", "next", "last", "last run")
        show_table(headings, map(_row, listing["schedules"]), empty)
    _advise(args, listing)
    return OK


def _advise(args: Namespace, listing: ScheduleList) -> None:
    schedules = listing["schedules"]
    for each in schedules:
        if each["problem"]:
            note(f"{each['name']}: {problem_text(each['problem'])}")
    if not args.json and (inactive := [each["name"] for each in schedules if each["state"] == "inactive"]):
        owner = quote(inactive[0].rpartition("/")[0])
        note(f"Only active agents are scheduled. To switch one on: {program(args)} schedules resume {owner}")
    if schedules and not listing["firing"]:
        note("No server is running, so nothing fires. Start one with `flowmill serve`.")


def _row(view: ScheduleView) -> tuple[str, ...]:
    last = (local_time(view["last"]["last"]), view["last"]["state"]) if view["last"] else ("", "")
    coming = local_time(view["next"]) if view["next"] else ""
    return view["name"], view["trigger"], _when(view), view["state"], coming, *last


def _when(view: ScheduleView) -> str:
    is_cron = view["trigger"] == "schedule" and not view["when"].startswith("every")
    return f"{view['when']} ({view['timezone']})" if is_cron else view["when"]


def _slots_row(view: SlotsView) -> tuple[str, str, str]:
    if view["slots"] == 1:
        return local_time(view["first"]), view["state"], view["run"] or ""
    count = counted(view["slots"], "slot") if view["slots"] else "over 1,000 slots"
    return f"{local_time(view['first'])} to {local_time(view['last'])}", f"{view['state']}, {count}", ""
