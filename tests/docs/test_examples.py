"""Every example of the manual and the templates' READMEs, held against the code that would read it."""

import ast
import json
import re
import shlex
from contextlib import suppress
from itertools import takewhile

import pytest

from flowmill.app.settings import load_settings
from flowmill.cli import _parse
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings
from flowmill.formats.flow.files import read_flow
from flowmill.formats.workflow import read_definitions
from flowmill.formats.workflow.files import ROOT_KEYS, is_flow
from flowmill.formats.yaml import load_yaml
from tests.support.manual import DOCS, README, blocks, tokens
from tests.support.needs import ROOT

PAGES = [README, *DOCS, *sorted(ROOT.glob("templates/*/README.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))

TASK = {"type": "expression", "name": "task"}
WORKFLOW = {"name": "w", "title": "W", "outputs": {"workflow-status": "'executed'"}, "tasks": [TASK]}
FLOW = {"id": "f", "namespace": "n", "tasks": [{"id": "t", "type": "io.kestra.plugin.core.debug.Return"}]}
EVAL = {"name": "e", "from": "rows.csv", "columns": ["text"], "variants": [{"prompt": "p"}]}


def as_task(keys):
    return {"workflow": WORKFLOW | {"tasks": [TASK | keys]}}


def whole_files(part):
    """The example itself, or the files that it could be a part of."""
    if isinstance(part, list):
        return [{"workflow": WORKFLOW | {"tasks": part}}]
    if is_flow(part) or next(iter(part)) == "workflow":
        return [part]
    if "config" in part and "type" not in part:
        return [as_task({"type": kind} | part) for kind in ("prompt", "document", "file")]
    search = {"type": "document", "config": {"action": "search"}}
    return [
        *([part] if part.keys() <= {*ROOT_KEYS, "tests"} else []),
        {"workflow": WORKFLOW | part},
        as_task(part),
        as_task(search | part),
        FLOW | part,
        {"tests": [{"name": "t"} | part]},
        {"evals": [EVAL | part]},
    ]


def yaml_problems(text, folder):
    if len(set(re.findall(r"^[\w-]+:", text, re.M))) == 1 < len(lines := re.findall(r"^[\w-]+:.*", text, re.M)):
        return [problem for line in lines for problem in yaml_problems(line, folder)]  # ways to write one key
    yaml = load_yaml(text, "example")
    part = yaml.value
    if yaml.problems:
        return yaml.problems
    if isinstance(part, dict) and {key.replace("-", "_") for key in part} <= Settings.__dataclass_fields__.keys():
        (folder / "flowmill.yml").write_text(text)
        with suppress(FlowmillError):
            load_settings(project=folder, environ={})
            return []
    found = []
    for whole in whole_files(part):
        source = json.dumps(whole)
        problems = (read_flow if is_flow(whole) else read_definitions)(source, "example")[1]
        found.append([f"{problem.cause} [{problem.code}]" for problem in problems])
    return min(found, key=len)


@each_page
def test_every_yaml_example_is_strictly_valid(page, tmp_path):
    examples = [each for each in blocks(page) if each.language == "yaml" and not is_read_elsewhere(page, each)]
    assert {each.line: found for each in examples if (found := yaml_problems(each.text, tmp_path))} == {}


def is_read_elsewhere(page, example):
    """One needs its page's plugin, and two name files of a template."""
    return page.name == "extending.md" or (page.name == "templates.md" and example.heading in TEMPLATE_PARTS)


TEMPLATE_PARTS = ("The manifest", "Documents")


async def test_the_manifest_and_its_documents_install(mill, tmp_path):
    [manifest], [documents] = (blocks("docs/templates.md", heading) for heading in TEMPLATE_PARTS)
    connector = {"name": "helpdesk", "filetype": "restapi", "apiSpec": {"openapi": "3.0.0", "paths": {}}}
    files = {
        "templates/bot/_install.yml": manifest.text,
        "templates/bot/data/_index.yml": documents.text,
        "templates/bot/data/prices.csv": "item,price\nflour,3\n",
        "templates/bot/workflows/answer.yml": json.dumps({"workflow": WORKFLOW}),
        "connectors/helpdesk/helpdesk.yml": json.dumps({"connector": connector}),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    installed = await mill.install(tmp_path / "templates/bot")
    assert (len(installed.definitions), list(installed.documents), list(installed.warnings)) == (2, ["prices"], [])


@pytest.mark.parametrize(
    "wrong", ["workflow: {name: w, titel: W}", "config: {acton: search}", "mocks: [a]", "modle: x", "keep: 1", "- {}"]
)
def test_a_wrong_example_fits_nowhere(wrong, tmp_path):
    assert yaml_problems(wrong, tmp_path)


@each_page
def test_every_python_and_json_example_parses(page):
    for example in blocks(page):
        if example.language == "python":
            compile(example.text, f"{page}:{example.line}", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        elif example.language == "json":
            json.loads(example.text)


def commands_in(text):
    """The words after each `flowmill`, less the brackets that mark what may be left out."""
    for match in re.finditer(r"(?:^(?:\$ |(?:\w+=\S+ )*)|\$\(|&& |; )flowmill (.*)", text.replace("\\\n", " "), re.M):
        lexer = shlex.shlex(match[1], posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = takewhile(lambda word: word.strip("|&;<>()"), lexer)
        yield [re.sub(r"^\[(?=[-\w])|(?<=[\w.])\]$", "", word) for word in words]


def refusal(words, capsys):
    try:
        _parse(words)
    except FlowmillError as error:
        return str(error)
    except SystemExit as end:
        return capsys.readouterr().err.splitlines()[-1] if end.code else ""
    return ""


@each_page
def test_every_command_line_is_one_that_flowmill_takes(page, capsys):
    lines = [words for each in blocks(page) if each.language in ("sh", "console") for words in commands_in(each.text)]
    assert [(words, why) for words in lines if (why := refusal(words, capsys))] == []


@each_page
def test_every_command_and_option_named_in_the_text_exists(page, capsys):
    """These may leave arguments out, and have words in capitals for them."""
    spans = [part.content for block in tokens(page) for part in block.children or () if part.type == "code_inline"]
    named = [
        [word for word in words if word != "..."] for span in spans for words in commands_in(span.replace("|", "/"))
    ]
    refusals = [refusal(words, capsys) for words in named if words[0].islower()]
    assert [
        why for why in refusals if re.search(r"unrecognized arguments: -|invalid choice: '[a-z]|not a command", why)
    ] == []


def test_wrong_commands_are_found_and_refused(capsys):
    found = list(commands_in("T=$(flowmill users tokn a)\ncd x && flowmill run a --inpt 1 | jq .\nflowmill rnu # a"))
    assert len(found) == 3 and all(refusal(words, capsys) for words in found)
