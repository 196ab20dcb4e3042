import signal
from io import BytesIO
from zipfile import ZipFile

from flowmill.cli.packing import pack
from tests.support.folders import workflow

CALLER = """\
workflow:
  name: caller
  title: Caller
  outputs: {workflow-status: "'executed'"}
  tasks: [{type: connector, name: call, connector: {name: tool, command: go}}]
"""


def test_ctrl_c_leaves_the_run_to_the_server_and_says_so(flowmill, server, stuck):
    process = stuck()
    assert "Stored on the server" in process.stderr.readline()
    assert process.stderr.readline().startswith("ask-each: ")
    process.send_signal(signal.SIGINT)
    *_, words, cancel, _ = flowmill.finish(process, status=130).stderr.splitlines()
    assert "goes on at the server" in words
    assert [run["state"] for run in flowmill.json("runs", "--json")] == ["running"]
    flowmill(*cancel.split()[1:])


def test_url_may_stand_anywhere_and_is_repeated_in_advice(flowmill, server, echo):
    url = flowmill.environ.pop("FLOWMILL_URL")
    started = flowmill("--url", url, "run", "echo.yml", "n=1", "--no-wait")
    follow = started.stderr.splitlines()[-1].split()
    assert follow == ["flowmill", "--url", url, "runs", "follow", started.stdout.strip()]
    assert flowmill.json(*follow[1:])["got"]["n"] == 1
    assert flowmill.json("run", "echo", f"--url={url}", "code=12", "n=12")["got"] == {"code": "12", "n": 12}
    assert "only-here" in flowmill("init", "--url", url, status=2).stderr
    assert "in full" in flowmill("runs", "list", "--ur", url, status=2).stderr


def test_no_wait_is_refused_without_a_server(flowmill, echo):
    assert "needs-server" in flowmill("run", "echo", "--no-wait", status=2).stderr
    assert flowmill.json("runs", "--json") == []


def test_doctor_checks_the_server_and_the_token(flowmill, server, echo):
    assert "admin" in flowmill("doctor").stdout
    flowmill("install", "echo.yml")
    flowmill.environ["FLOWMILL_API_KEY"] = flowmill("users", "token", "--workflow", "echo").stdout
    assert "can only run echo" in flowmill("doctor").stdout
    assert flowmill.json("run", "echo", "n=1")["got"]["n"] == 1
    flowmill.environ["FLOWMILL_API_KEY"] = "wrong"
    assert "FLOWMILL_API_KEY" in flowmill("doctor", status=1).stdout
    server.kill()
    server.wait()
    assert "cannot reach" in flowmill("doctor", status=1).stdout
    assert len(flowmill("runs", status=2).stderr.splitlines()) == 2


def test_only_what_definitions_name_is_uploaded(flowmill):
    flowmill.write("flowmill.yml", "max-runs: 7")
    flowmill.write("a.yml", workflow("a", answer="1"))
    for private in (".env", "notes.txt", "compose.yml", "key.json"):
        flowmill.write(private, "services: {password: hunter2}")
    archive = ZipFile(BytesIO(pack(flowmill.folder, None)[0]))
    assert archive.namelist() == ["here/a.yml", "here/flowmill.yml"] and archive.read("here/flowmill.yml") == b""


def test_a_connector_comes_along_from_the_gallery(flowmill, server):
    flowmill.write("../g/connectors/tool/tool.yml", "connector: {name: tool, filename: tool.py, filetype: pyscript}")
    flowmill.write("../g/connectors/tool/tool.py", "def go(request):\n    return {'status': True, 'data': {}}\n")
    flowmill.write("../g/agents/caller/_install.yml", "datasets: [{path: caller.yml}]")
    flowmill.write("../g/agents/caller/caller.yml", CALLER)
    assert flowmill.json("install", "../g/agents/caller", "--json")["brought"] == [
        {"kind": "connector", "name": "tool"}
    ]


def test_a_file_is_not_mistaken_for_the_servers_own_of_the_same_name(flowmill, server, echo):
    flowmill.write("../there/echo.yml", echo.read_text().replace("got", "other"))
    flowmill("validate")
    assert "echo.yml defines the workflow 'echo' too" in flowmill("run", "echo.yml", status=2).stderr
    assert flowmill.json("runs", "--json") == []
