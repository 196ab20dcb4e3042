"""`flowmill test`"""

import logging
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from textwrap import indent
from typing import Any

from flowmill.app.views import problem_view
from flowmill.app.wording import counted
from flowmill.cli.arguments import add_json
from flowmill.cli.output import note, one_line, show, show_json
from flowmill.cli.process import FAILED, OK, Work
from flowmill.testing.runner import Result, run_tests

EPILOG = """\
Exits with 0 if all pass, 1 if one fails, and 2 for a bad file.

examples:
  flowmill test
  flowmill test tests/digest.yml -k "no news"
  flowmill test knowledge-base --junit results.xml"""


def define(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths", metavar="PATH", nargs="*", help="a file, folder or built-in template (default: the project)"
    )
    parser.add_argument("-k", metavar="WORDS", default="", help="only tests with these in their name, workflow or file")
    parser.add_argument("--junit", metavar="FILE", type=Path, help="also write the results as JUnit XML")
    parser.add_argument("--record", action="store_true", help="make the calls that have no mock, and save them")
    add_json(parser)
    parser.epilog = EPILOG
    parser.set_defaults(command=test, intermixed=True)


def test(args: Namespace) -> Work:
    logging.getLogger("flowmill").addHandler(logging.NullHandler())  # a notice that a test refuses is no news
    # Before the command's event loop starts, since each test has a loop of its own.
    began, results = time.monotonic(), list[Result]()
    for result in run_tests(args.paths, args.k, record=args.record):
        if not args.json:
            _show(result, is_first_of_file=not results or results[-1].file != result.file)
        results.append(result)
    return _sum_up(args, results, time.monotonic() - began)


async def _sum_up(args: Namespace, results: list[Result], seconds: float) -> int:
    if args.json:
        show_json([_view(result) for result in results])
    failed = sum(bool(result.failures) for result in results)
    note(f"{len(results) - failed:,} passed, {failed:,} failed, in {seconds:.1f} s.")
    if args.junit:
        from flowmill.testing.junit import junit_xml

        args.junit.parent.mkdir(parents=True, exist_ok=True)
        args.junit.write_bytes(junit_xml(results))
    return FAILED if failed else OK


def _show(result: Result, *, is_first_of_file: bool) -> None:
    if is_first_of_file:
        show(result.file)
    recorded = f" (recorded {counted(result.recorded, 'call')})" if result.recorded else ""
    show(f"  {'FAIL' if result.failures else 'ok  '}  {one_line(result.name)}{recorded}")
    for failure in result.failures:
        where = f"{failure.at}: " if failure.at else ""
        fix = f"\n  fix: {failure.fix}" if failure.fix else ""
        show(indent(f"{where}{failure.cause}{fix}", " " * 8))


def _view(result: Result) -> dict[str, Any]:
    failures = [problem_view(failure) for failure in result.failures]
    return result._asdict() | {"seconds": round(result.seconds, 3), "passed": not failures, "failures": failures}
