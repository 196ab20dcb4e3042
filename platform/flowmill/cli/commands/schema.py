"""`flowmill schema`"""

from argparse import ArgumentParser, Namespace

from flowmill.cli.output import show_json
from flowmill.cli.process import OK
from flowmill.formats.workflow.json_schema import format_schema
from flowmill.formats.workflow.reference import format_reference


def define(parser: ArgumentParser) -> None:
    parser.epilog = """\
Save it, and name it on a file's first line for an editor's YAML support:
  flowmill schema > .flowmill-schema.json
  # yaml-language-server: $schema=.flowmill-schema.json"""
    parser.add_argument("--markdown", action="store_true", help="print it as a reference page, for people")
    parser.add_argument("--flows", action="store_true", help="print the reference page of the flow format instead")
    parser.set_defaults(command=schema)


async def schema(args: Namespace) -> int:
    if args.flows:
        from flowmill.formats.flow.reference import flow_reference

        print(flow_reference(), end="")
    elif args.markdown:
        print(format_reference(), end="")
    else:
        show_json(format_schema())
    return OK
