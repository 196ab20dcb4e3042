"""What `install` and `templates` share: their options, and how they tell what changed."""

import os
from argparse import ArgumentParser, Namespace
from collections import Counter
from shlex import quote
from typing import Any

from flowmill.app.operations.templates import InstallView, RemovalView
from flowmill.app.wording import problem_text, saved_row
from flowmill.cli.output import note, show_json, show_table
from flowmill.cli.session import program

SOURCE = "a folder, a YAML file, a zip, a git URL, or a built-in template's name"


def add_branch(parser: ArgumentParser) -> None:
    parser.add_argument("--branch", help="a git branch or tag; a private repository's token goes in FLOWMILL_GIT_TOKEN")


def add_choices(parser: ArgumentParser) -> None:
    parser.add_argument("--template", metavar="PATH", help="the one to install, where SOURCE holds several")
    add_branch(parser)
    parser.add_argument("--preview", action="store_true", help="only say what would change, and what it needs")
    parser.add_argument("--no-replace", action="store_true", help="refuse to replace another template's definition")
    parser.add_argument("--overwrite", action="store_true", help="write over edits that would be kept")


def git_options(args: Namespace, source: str | bytes | None) -> dict[str, Any]:
    """The token is not sent along with a source that cannot need it."""
    is_git = isinstance(source, str) and "://" in source
    return {"branch": args.branch, "token": os.environ.get("FLOWMILL_GIT_TOKEN") if is_git else None}


def choices(args: Namespace) -> dict[str, Any]:
    return {"replace": not args.no_replace, "overwrite": args.overwrite, "preview": args.preview}


def describe(args: Namespace, installed: InstallView) -> None:
    if args.json:
        show_json(installed)
        return
    for warning in installed["warnings"]:
        note(problem_text(warning))
    remarks = {(each["kind"], each["name"]): "from the same gallery" for each in installed["brought"]}
    remarks |= {(each["kind"], each["name"]): f"replaces that of {each['template']}" for each in installed["replaced"]}
    rows = [(*saved_row(d), remarks.get((d["kind"], d["name"]), "")) for d in installed["definitions"]]
    rows += [("written", "documents", name, f"{n:,}", "") for name, n in Counter(installed["documents"]).items()]
    show_table((), [*rows, *((change, kind, name, "", why) for change, kind, name, why in removal_rows(installed))])
    if installed["models"]:
        note(f"It calls these models: {', '.join(installed['models'])}")
    if installed["host_code"]:
        whose = "the server's" if args.url else "your"
        note(f"These hold scripts, which run with {whose} rights: {', '.join(installed['host_code'])}")
    if installed["missing_secrets"]:
        note("It names secrets that have no value yet. Set those that you need:")
        note("\n".join(f"  {program(args)} secrets set {name}" for name in installed["missing_secrets"]))
    if installed["preview"]:
        note("This was a preview: nothing has changed.")
        return
    done = " ".join(filter(None, ["Installed", installed["template"], installed["version"]]))
    names = [saved["name"] for saved in installed["definitions"] if saved["kind"] in ("workflow", "agent", "flow")]
    to_run = f" To run it: {program(args)} run {quote(names[0]) if len(names) == 1 else 'NAME'} [key=value ...]"
    note(f"{done}.{to_run if names else ''}")


def removal_rows(removal: RemovalView) -> list[tuple[str, str, str, str]]:
    return [
        *(("archived", each["kind"], each["name"], "") for each in removal["archived"]),
        *(("restored", each["kind"], each["name"], "") for each in removal["restored"]),
        *(("kept", each["kind"], each["name"], each["reason"]) for each in removal["kept"]),
        *(("deleted", "documents", name, f"{n:,}") for name, n in Counter(removal["deleted_documents"]).items()),
    ]
