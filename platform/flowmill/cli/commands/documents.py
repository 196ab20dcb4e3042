"""`flowmill documents`"""

from argparse import ArgumentParser, Namespace
from typing import Any

from flowmill.app.views import DocumentView
from flowmill.app.wording import counted
from flowmill.cli.arguments import Actions, count, json_object
from flowmill.cli.output import as_json, note, one_line, show_json, show_table
from flowmill.cli.process import FAILED, OK
from flowmill.cli.progress import Display
from flowmill.cli.session import connected
from flowmill.core.problem import FlowmillError, Problem

FILTER = """a MongoDB filter, such as '{"metadata.source": "faq"}'"""


def define(parser: ArgumentParser) -> None:
    actions = Actions(parser)
    actions.add("list", list_, "List the documents' names, with their counts and embedding models", lists=True)

    searching = actions.add("search", search, "Find documents by filter, by meaning, or both", lists=True)
    searching.add_argument("name", metavar="NAME", nargs="?", help="only documents of this name")
    searching.add_argument("--filter", metavar="JSON|@FILE", help=FILTER)
    order = searching.add_mutually_exclusive_group()
    order.add_argument("--query", metavar="TEXT", help="rank by nearness in meaning to this")
    order.add_argument("--sort", metavar="FIELD[:desc]", action="append", help="order by this field; may be repeated")
    searching.add_argument("--hybrid", action="store_true", help="let the query's words count as well as its meaning")
    searching.add_argument("--rerank", action="store_true", help="have the setting rerank-model order the best")
    searching.add_argument("--limit", type=count, default=10, metavar="N", help="at most this many (default: 10)")

    actions.add("show", show_document, "Print a document as JSON", lists=True).add_argument("id", metavar="ID")

    deleting = actions.add("delete", delete, "Delete documents by id, or by name and filter")
    deleting.add_argument("ids", metavar="ID", nargs="*")
    deleting.add_argument("--name", help="documents of this name")
    deleting.add_argument("--filter", metavar="JSON|@FILE", help=FILTER)
    deleting.add_argument("--yes", action="store_true", help="needed with --name or --filter, which else only count")

    syncing = actions.add("sync", sync, "Mirror Markdown, HTML, text and PDF files as embedded chunks", lists=True)
    syncing.add_argument("source", metavar="FROM", help="a folder, a glob in quotes, or a bucket's URL")
    syncing.add_argument("name", metavar="NAME", help="the name that the documents get")
    syncing.add_argument("--chunk-size", type=count, metavar="N", help="most characters in a chunk (default: 1000)")

    moving = actions.add("reindex", reindex, "Embed a name's documents again with another model")
    moving.add_argument("name", metavar="NAME")
    moving.add_argument("--model", required=True, help="such as openai/text-embedding-3-small, or default")


async def list_(args: Namespace) -> int:
    async with connected(args) as ops:
        collections = await ops.documents.collections()
    if args.json:
        show_json(collections)
    else:
        rows = ((c["name"], f"{c['documents']:,}", f"{c['embedded']:,}", c["model"] or "") for c in collections)
        show_table(("name", "documents", "embedded", "model"), rows, "There are no documents.")
    return OK


async def search(args: Namespace) -> int:
    where, order = _filter(args), args.sort or ()
    async with connected(args) as ops:
        with Display() as display:
            page = await ops.documents.search(
                args.name,
                filter=where,
                sort=order,
                query=args.query,
                hybrid=args.hybrid,
                rerank=args.rerank,
                limit=args.limit,
                on_progress=display.progress,
            )
    documents = page["documents"]
    if args.json:
        show_json(documents)
    else:
        heads = ("id", "name", "value") if args.query is None else ("id", "name", "score", "value")
        show_table(heads, map(_row, documents), "No document matches. `flowmill documents` lists the names.")
    return OK


async def show_document(args: Namespace) -> int:
    async with connected(args) as ops:
        show_json(await ops.documents.get(args.id))
    return OK


async def delete(args: Namespace) -> int:
    where = _filter(args)
    if not (args.ids or where or args.name is not None):
        raise FlowmillError("empty-filter", "nothing says which documents to delete", "give ids, --name or --filter")
    async with connected(args) as ops:
        if args.ids or args.yes:
            deleted = await ops.documents.delete(args.ids, name=args.name, filter=where)
        elif deleted := await ops.documents.count(args.name, filter=where):
            raise FlowmillError("not-confirmed", f"this would delete {counted(deleted, 'document')}", "add --yes")
    note(f"Deleted {counted(deleted, 'document')}.")
    return OK


async def sync(args: Namespace) -> int:
    async with connected(args, keeps=True) as ops:
        with Display() as display:
            synced = await ops.documents.sync(
                args.source, args.name, chunk_size=args.chunk_size, on_progress=display.progress
            )
    if args.json:
        show_json(synced)
    for each in synced["failed"]:
        note(str(Problem(each["code"], each["cause"], each["fix"])))
    files = {**synced, "failed": len(synced["failed"])}
    kinds = ("added", "changed", "unchanged", "deleted", "skipped", "failed")
    done = ", ".join(f"{files[kind]:,} {kind}" for kind in kinds if files[kind]) or "none"
    note(f"Files: {done}. {args.name}: {counted(synced['chunks'], 'chunk')}, {synced['embedded']:,} newly embedded.")
    return FAILED if synced["failed"] else OK


async def reindex(args: Namespace) -> int:
    async with connected(args) as ops:
        with Display() as display:
            collection = await ops.documents.reindex(args.name, args.model, on_progress=display.progress)
    note(f"{collection['name']}: {counted(collection['embedded'], 'document')} embedded with {collection['model']}.")
    return OK


def _filter(args: Namespace) -> dict[str, Any] | None:
    return None if args.filter is None else json_object(args.filter, "--filter")


def _row(document: DocumentView) -> list[str]:
    ranked = document.get("score", document.get("similarity_score"))
    score = [] if ranked is None else [f"{ranked:.3f}"]
    return [document["_id"], document["name"], *score, one_line(as_json(document["value"])[:1000], 80)]
