import subprocess

from tests.support.folders import workflow

STEPS = """\
workflow:
  name: steps
  title: Steps
  outputs: {said: "[$.get('a'), $.get('b')]", workflow-status: "'executed'"}
  tasks:
    - {type: prompt, name: first, connector: {model: openai/gpt-5-mini}, inputs: {n: "1"}, outputs: {a: $}}
    - {type: prompt, name: second, connector: {model: openai/gpt-5-mini}, inputs: {n: "2"}, outputs: {b: $}}
"""
PROMPTS = "prompts: [{name: first, instruction: Reply.}, {name: second, instruction: Reply.}]"


def template(flowmill, folder, version, answer):
    flowmill.write(
        f"{folder}/_install.yml", f"setup: {{title: Greeting, version: {version}}}\ndatasets: [{{path: a.yml}}]"
    )
    flowmill.write(f"{folder}/a.yml", workflow("greet", answer=answer))


def test_runs_are_resumed_replayed_searched_and_pruned(flowmill, provider, anywhere):
    flowmill.write("../steps/steps.yml", STEPS)
    flowmill.write("../steps/prompts.yml", PROMPTS)
    flowmill.write("../halt.yml", workflow("halt", answer="1 / 0"))
    flowmill("install", "../steps")
    provider.script("one", "two", "again")
    assert flowmill.json("run", "steps")["said"] == ["one", "two"]
    [run] = flowmill.json("runs", "--json")
    assert flowmill.json("runs", "replay", run["id"], "--from", "second")["said"] == ["one", "again"]
    assert flowmill.json("runs", "follow", run["id"])["said"] == ["one", "two"]

    flowmill("run", "../halt.yml", status=1)
    line, *_ = flowmill.json("runs", "logs", "--search", "zero", "--json")
    flowmill.write("../halt.yml", workflow("halt", answer="1 / 2"))
    flowmill("install", "../halt.yml")
    assert "--latest" in flowmill("runs", "resume", line["run"], status=1).stderr
    assert flowmill.json("runs", "resume", line["run"], "--latest")["answer"] == 0.5

    flowmill("runs", "prune", status=2)
    assert "Deleted 2 runs" in flowmill("runs", "prune", "--keep", 1).stderr
    assert [run["name"] for run in flowmill.json("runs", "--json")] == ["halt"]


def test_definitions_are_compared_rolled_back_copied_and_archived(flowmill, anywhere):
    for answer in ("1", "2"):
        flowmill("install", flowmill.write("../n.yml", workflow("n", answer=answer)))
    assert "source@1" in flowmill("definitions", "diff", "n").stdout
    flowmill("definitions", "rollback", "n", 1)
    flowmill("definitions", "copy", "n", "m")
    assert flowmill.json("run", "m")["answer"] == 1
    back = flowmill("definitions", "archive", "m").stderr.splitlines()[-1].split()
    flowmill("run", "m", status=2)
    flowmill(*back[1:])
    assert [each["name"] for each in flowmill.json("definitions", "--json")] == ["m", "n"]


def test_a_template_is_offered_previewed_upgraded_exported_and_uninstalled(flowmill, anywhere):
    template(flowmill, "../gallery/talk/greeting", "1.0", "1")
    template(flowmill, "../gallery/talk/other", "1.0", "3")
    assert "talk/greeting" in flowmill("templates", "offers", "../gallery").stdout
    assert "--template" in flowmill("install", "../gallery", status=2).stderr
    install = ("install", "../gallery", "--template", "greeting")
    assert "nothing has changed" in flowmill(*install, "--preview").stderr
    assert flowmill.json("templates", "--json") == []
    flowmill(*install)
    assert flowmill.json("templates", "offers", "../gallery", "--json")[0]["installed_as"] == "greeting"
    assert "template-clash" in flowmill(*install[:3], "other", "--no-replace", status=2).stderr

    template(flowmill, "../gallery/talk/greeting", "2.0", "2")
    flowmill("templates", "upgrade", "greeting", *install[1:])
    assert "2.0" in flowmill("templates", "show", "greeting").stdout
    flowmill("templates", "export", "greeting")
    assert "file-exists" in flowmill("templates", "export", "greeting", status=2).stderr
    assert "archived" in flowmill("templates", "uninstall", "greeting").stdout
    flowmill("install", "greeting.zip")
    assert flowmill.json("run", "greet")["answer"] == 2


def test_a_template_comes_from_git(flowmill):
    template(flowmill, "../repo", "1.0", "1")
    repo = flowmill.folder.parent / "repo"
    for words in (
        ["init", "-b", "v1"],
        ["add", "."],
        ["-c", "user.name=T", "-c", "user.email=t@t", "commit", "-m", "x"],
    ):
        subprocess.run(["git", *words], cwd=repo, check=True, capture_output=True)
    flowmill("install", repo.as_uri(), "--branch", "v1")
    assert flowmill.json("run", "greet")["answer"] == 1


def test_users_get_tokens_and_lose_them(flowmill, anywhere):
    flowmill("users", "add", "shop", "--role", "editor")
    made = flowmill("users", "token", "shop", "--role", "runner", "--workflow", "a", "--workflow", "b", "--days", 1)
    [token] = flowmill.json("users", "tokens", "shop", "--json")
    assert (token["role"], token["workflows"]) == ("runner", ["a", "b"]) and token["expires"]
    assert made.stdout.startswith("fm_") and made.stdout.strip() not in flowmill("users", "tokens").stdout
    flowmill("users", "revoke", token["id"])
    assert flowmill.json("users", "tokens", "--json") == []
    flowmill("users", "remove", "shop")
    assert flowmill.json("users", "--json") == []
