"""`flowmill schema`"""

from argparse import ArgumentParser, Namespace

from flowmill.cli.output import show_json
from flowmill.cli.process import OK
from flowmill.formats.workflow.json_schema import format_schema


def define(parser: ArgumentParser) -> None:
    parser.epilog = """\
Save it, and name it on a file's first line for an editor's YAML support:
  flowmill schema > .flowmill-schema.json
  # yaml-language-server: $schema=.flowmill-schema.json"""
    parser.set_defaults(command=schema)


async def schema(args: Namespace) -> int:
    show_json(format_schema())
    return OK
