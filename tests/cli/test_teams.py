COUNTED = """\
workflow:
  name: nightly
  title: Nightly
  outputs: {number: "$.run['number']", workflow-status: "'executed'"}
  tasks: [{type: expression, name: nothing}]
"""


def test_a_workflow_is_shared_and_its_runs_and_changes_are_listed(flowmill):
    flowmill("run", flowmill.write("nightly.yml", COUNTED))
    flowmill("users", "add", "ann@example.com", "--role", "editor")
    assert "no-owner" in flowmill("share", "nightly", "--public", status=2).stderr
    shared = flowmill("share", "nightly", "--owner", "ann@example.com", "--with", "@Example.com")
    assert "shared with  @example.com" in shared.stdout
    flowmill("keep", "reset", "nightly", "--counter")
    assert flowmill.json("run", "nightly")["number"] == 1
    assert flowmill("costs", "--by", "name").stdout.splitlines()[1].split()[:2] == ["nightly", "2"]
    deeds = flowmill.json("audit", "--subject", "nightly", "--limit", "3", "--json")
    assert [(each["action"], each["error"]) for each in deeds] == [
        ("keep.reset-counter", None),
        ("share", None),
        ("share", "no-owner"),
    ]


def test_a_namespaces_secret_is_read_without_the_namespace(flowmill):
    said = flowmill("secrets", "set", "finance.eu.KEY", stdin="hush-hush").stderr
    assert "in the namespace finance.eu read it as $KEY." in said
