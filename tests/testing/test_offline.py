import socket

import pytest
from PIL import Image

from flowmill.files.growing import LEAST_BYTES
from flowmill.files.local import stamps_in
from flowmill.testing import trial
from flowmill.testing.runner import run_tests

SAID = """{said: "$.get('said')"}"""
SEARCH = """
    - type: document
      name: out
      config: {action: search, search-vector: true, threshold-docs: 1%s}
      inputs: {name: "'faq'", search-query: "'When does the mill open?'"}
      outputs: {said: "[d['value']['text'] for d in $['documents']]"}
"""


@pytest.mark.parametrize(
    ("task", "to_write"),
    [
        ("type: prompt, inputs: {a: 1}", "out: the model's reply"),
        ("type: http, config: {url: 'http://example.invalid/'}", "status: 200"),
        ("type: connector, connector: {name: mine, command: go}", "out: {}"),
        ("type: connector, connector: {name: openai, command: invoke_prompt}, inputs: {prompt: hi}", "out: {}"),
        ("type: sql, config: {url: 'postgresql://example.invalid/a', query: select 1}", "rows: []"),
        ("type: bigquery, config: {action: wait, url: 'bigquery://a/b', jobs: [a]}", "out: {}"),
        ("type: file, config: {action: read, from: 's3://a/b.csv'}", "s3://a/b.csv: fixtures/b.csv"),
        ("type: file, config: {action: list, from: 'sftp://example.invalid/in/'}", "sftp://example.invalid/in/"),
        ("type: send, config: {to: 'mailto:a@example.com', body: hi}", "out: {}"),
        ("type: script, config: {language: shell, source: 'true'}", "scripts: run"),
        ("type: send, config: {to: 'redis://example.invalid/q', body: hi}", "out: {}"),
        ("type: document, config: {action: save, embed-vector: true}, documents: {a: \"'b'\"}", "embeddings: words"),
    ],
)
def test_an_unmocked_call_fails_the_test_though_the_workflow_would_go_on(project, task, to_write):
    project.write("mine.yml", "connector: {name: mine, filetype: pyscript, filename: mine.py}")
    project.write("mine.py", "def go(request): ...")
    project.workflow(f"- {{name: out, continue_on_error: true, {task}}}")
    failure = project.failures("")
    assert "main.yml:7:5: task 'out'" in failure
    assert "[unmocked-call]" in failure
    assert to_write in failure


def test_a_task_with_sockets_of_its_own_is_stopped(project, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:

        async def run(self, attempt, scope):
            socket.create_connection(server.getsockname()).close()

        monkeypatch.setattr("flowmill.tasks.log.LogTask.run", run)
        project.workflow("- {type: log, name: own, config: {message: a}}")
        assert "task 'own' connects to 127.0.0.1" in project.failures("")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_notice_needs_a_mock_too(project):
    project.workflow(
        "- {type: fail, name: stop, config: {message: broken}}", more="notify: [{events: [failure], to: $HOOK}]"
    )
    assert "notify: {}" in project.failures("expect: {state: failed}")
    assert not project.failures(
        "mocks: {notify: {}}\nexpect: [{error: broken}, {task: notify, times: 1, with: broken}]"
    )


def test_each_test_starts_afresh_and_the_project_is_left_alone(project):
    project.write("log.csv", "n\n1\n")
    project.write(".env", "FLOWMILL_STORE=mongodb://example.invalid/a\n")
    project.workflow(
        """
        - {type: file, name: add, config: {action: write, from: [{n: 2}], to: log.csv, mode: append}}
        - {type: file, name: new, config: {action: write, from: [{n: 2}], to: out/new.csv, mode: create}}
        - {type: expression, name: count, outputs: {n: "$.get('n') + 1"}}
        """,
        more="keep: {n: 0}",
    )
    test = "workflow: main, expect: [{file: log.csv, rows: [{n: '1'}, {n: '2'}]}, {keep: {n: %d}}]"
    project.write("t.yml", f"tests: [{{name: a, keep: {{n: 5}}, {test % 6}}}, {{name: b, {test % 1}}}]")
    before = stamps_in(project.folder)
    assert [result.failures for result in run_tests()] == [[], []]
    assert stamps_in(project.folder) == before


def test_an_attachment_from_the_web_comes_from_a_fixture_and_not_from_the_models_mock(project):
    Image.new("RGB", (2, 2)).save(project.folder / "scan.png")
    project.workflow("- {type: prompt, name: look, inputs: {a: 1}, config: {attachments: 'https://a.invalid/b.png'}}")
    test = "mocks: {look: [a cat]}\nexpect: {task: look, times: 1}\n"
    assert "https://a.invalid/b.png: fixtures/b.png" in project.failures(test)
    assert not project.failures(test + "files: {'https://a.invalid/b.png': scan.png}")


def test_an_append_is_seen_however_large_the_file(project):
    project.write("log.csv", f"n\n{'1' * LEAST_BYTES}\n")
    project.workflow("""
        - type: file
          name: add
          condition: $.get('n')
          config: {action: write, from: [{n: 2}], to: log.csv, mode: append}
    """)
    assert not project.failures("inputs: {n: 2}\nexpect: $.run['rows']['log.csv'][1:] == [dict(n='2')]")
    assert not project.failures("before: [{inputs: {n: 2}}]\nexpect: not $.run['files']")


def test_sqlite_plays_a_server_and_loads_are_captured(project):
    project.write("tests/shop.sql", "\ufeffcreate table orders (id); insert into orders values (1), (2);")
    project.workflow("""
        - type: sql
          name: move
          config:
            url: mysql://db/shop
            query: delete from orders where id = 2 returning id
            to: postgresql://w/h?table=sold
    """)
    assert not project.failures("""
        databases: {mysql://db/shop: shop.sql}
        expect: "$.run['tables'] == {'orders': [{'id': 1}], 'sold': [{'id': 2}]}"
    """)
    assert not project.failures("mocks: {move: {rows: [{id: 7}]}}\nexpect: $.run['tables']['sold'][0]['id'] == 7")


def test_a_database_that_the_run_makes_can_be_read(project):
    project.workflow("- {type: file, name: a, config: {action: write, from: [{n: 2}], to: 'sqlite:new.db?table=t'}}")
    assert not project.failures("expect: $.run['tables']['t'][0]['n'] == 2")


@pytest.mark.parametrize("more", ["", ", rerank: true"])
def test_a_search_by_meaning_needs_no_model(project, more):
    project.workflow(SEARCH % more, outputs=SAID)
    assert not project.failures("""
        documents:
        - {name: faq, value: {text: Flour costs two pounds.}}
        - {name: faq, value: {text: The mill opens at nine.}}
        expect: {outputs: {said: [The mill opens at nine.]}}
    """)


def test_time_waits_for_the_process_that_parses_documents_and_then_goes_on(project):
    project.write("docs/hours.html", "<p>The mill opens at nine.</p>")
    project.write("docs/broken.pdf", "%PDF-1.4")
    project.workflow("""
        - {type: document, name: sync, config: {action: sync, from: docs}, document_name: "'faq'"}
        - {type: wait, name: rest, config: {for: 1h}}
    """)
    assert not project.failures("embeddings: words\nexpect: [{state: warning}, \"len($.run['documents']) == 1\"]")


def test_a_script_runs_and_its_timeout_does_not_strike_early(project):
    source = "import time; time.sleep(0.1); return 4"
    project.workflow(
        f"- {{type: script, name: s, timeout: 30s, config: {{language: python, source: '{source}'}},"
        " outputs: {said: $}}",
        outputs=SAID,
    )
    assert not project.failures("scripts: run\nexpect: {outputs: {said: 4}}")


def test_a_run_that_never_ends_is_stopped(project, monkeypatch):
    monkeypatch.setattr(trial, "MOST_SECONDS", 0.3)
    project.workflow("- {type: expression, name: again, until: 'False', interval: 1h, outputs: {a: 1}}")
    assert "[never-ends]" in project.failures("")
