"""The `flowmill` command. Results go to stdout, and all else to stderr."""

import gc
import os
import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from importlib import import_module

from flowmill.cli.arguments import add_url
from flowmill.cli.output import note
from flowmill.cli.parser import Parser
from flowmill.cli.process import BAD_CALL, CLOSED_PIPE, INTERRUPTED, carry_out, fill_closed_streams
from flowmill.core.problem import FlowmillError, Problem, nearest

# Each is a module of `commands` with a `define(parser)`, imported only when it is called for.
COMMANDS = {
    "demo": "See it work, with no key and no setup",
    "init": "Make a project folder from a template",
    "create": "Have a model draft a workflow, for you to review",
    "validate": "Check files without running them",
    "test": "Run workflows' tests, offline and in simulated time",
    "schema": "Print a JSON Schema of the workflow format, for editors",
    "install": "Store a template from a folder, a zip or a git URL, or one file",
    "templates": "Browse a gallery; list, upgrade, uninstall and export templates",
    "run": "Run a workflow or an agent",
    "runs": "List, inspect, answer, cancel, resume and replay runs",
    "keep": "Show and reset the values that a workflow keeps between runs",
    "batch": "Send every row of some files through a prompt or a workflow",
    "batches": "Show batches and their failed rows; show and reset what only-new remembers",
    "eval": "Compare prompts, models and workflows on labelled rows",
    "schedules": "List, pause, resume and backfill schedules",
    "serve": "Serve the HTTP API, and fire schedules",
    "mcp": "Offer workflows as MCP tools, on stdin and stdout",
    "worker": "Carry out a cluster's runs",
    "definitions": "List, compare, roll back, copy and archive definitions",
    "documents": "List, search, delete and re-index documents",
    "kv": "Read and change the keys that flows share",
    "secrets": "Keep credentials in the encrypted vault",
    "users": "Manage a server's users and tokens",
    "share": "Show or change who reaches a definition or a namespace",
    "costs": "Sum up runs, tokens and cost, by project, user, workflow or model",
    "audit": "List who changed what",
    "backup": "Save the store and the runs' files in one file, while they are in use",
    "restore": "Fill an empty store from a backup",
    "migrate": "Copy one machine's store and files into a cluster",
    "doctor": "Check the setup, without calling a model",
}
ONLY_HERE = ("backup", "restore", "migrate", "demo", "init", "create", "schema", "test", "serve", "worker")


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(50_000)  # imports and runs make many objects and few cycles
    fill_closed_streams()
    try:
        args = _parse(list(sys.argv[1:] if argv is None else argv))
        return carry_out(args.command(args))
    except FlowmillError as error:
        note(str(error))
        return BAD_CALL
    except UnicodeEncodeError:
        note(str(Problem("not-utf8", "an argument is not valid UTF-8 text", "check the terminal's encoding")))
        return BAD_CALL
    except MemoryError:
        note(str(Problem("out-of-memory", "the memory ran out", "give less at once; a batch streams its rows")))
        return BAD_CALL
    except KeyboardInterrupt:
        note("")
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout once more as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CLOSED_PIPE
    except OSError as error:
        note(f"flowmill: {error}")
        return BAD_CALL


def _parse(words: list[str]) -> Namespace:
    "".join(words).encode()  # refuses bytes that were not UTF-8, before any is stored
    aiming = ArgumentParser("flowmill", usage="flowmill COMMAND ... --url URL", add_help=False, allow_abbrev=False)
    add_url(aiming)  # read first, so that it may stand anywhere
    aimed, words = aiming.parse_known_args(words)
    if words[:1] == ["help"]:
        words = [*words[1:], "--help"]
    name = words[0] if words else "--help"
    if name not in COMMANDS:
        _answer_without_command(name)
    parser = Parser(f"flowmill {name}", description=f"{COMMANDS[name]}.")
    parser.formatter_class = RawDescriptionHelpFormatter
    import_module(f"flowmill.cli.commands.{name}").define(parser)
    if name not in ONLY_HERE:
        add_url(parser)
    elif aimed.url:
        raise FlowmillError("only-here", f"`flowmill {name}` works only on this machine", "leave out --url")
    args = _read(parser, words[1:])
    if getattr(args, "url", None) is not None:
        parser.error("write --url in full")
    args.url = os.environ.get("FLOWMILL_URL", "").strip() if aimed.url is None else aimed.url
    return args


def _read(parser: Parser, words: list[str]) -> Namespace:
    if parser.get_default("intermixed"):  # options may stand among the positionals; subcommands rule that out
        args, left = parser.parse_known_intermixed_args(words)
        parser.refuse(left)
        return args
    names_action = words and (not words[0].startswith("-") or words[0] in ("-h", "--help"))
    if (action := parser.get_default("default_action")) and not names_action:
        return parser.parse_args([action, *words])
    return parser.parse_args(words)


def _answer_without_command(word: str) -> None:
    listing = "\n".join(f"  {name:<13}{summary}" for name, summary in COMMANDS.items())
    parser = ArgumentParser(
        "flowmill",
        usage="flowmill COMMAND ...",
        description=f"Durable YAML workflows for LLM and data pipelines.\n\ncommands:\n{listing}",
        epilog="Start with `flowmill demo`. `flowmill COMMAND --help` tells more.",
        formatter_class=RawDescriptionHelpFormatter,
    )
    add_url(parser)
    if word.startswith("-"):
        from importlib.metadata import version

        parser.add_argument("--version", action="version", version=f"flowmill {version('flowmill')}")
        parser.parse_args([word])
    raise FlowmillError("unknown-command", f"{word[:60]!r} is not a command", _instead_of(word))


def _instead_of(word: str) -> str:
    if word.lower().endswith((".yml", ".yaml")):
        return f"write `flowmill run {word[:200]}`"
    same_letters = next((name for name in COMMANDS if sorted(name) == sorted(word.lower())), word.lower())
    return nearest(same_letters, [*COMMANDS, "--version"], "`flowmill --help` lists them")
