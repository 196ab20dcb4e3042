import pytest

from flowmill.core.problem import Invalid

ASK = """- {type: prompt, name: ask, inputs: {text: "$.get('text', 'hi')"}, outputs: {said: $}}"""
SAID = """{said: "$.get('said')"}"""
LABEL = (
    "prompt: {name: label, instruction: Label it, schema: {properties: {mood: {enum: [good, bad]}}, required: [mood]}}"
)


def test_a_list_serves_the_tries_of_a_retry_in_simulated_time(project):
    project.workflow(
        """
        - type: http
          name: fetch
          config: {url: "https://example.com/fx.xml", format: xml}
          retry: {attempts: 3, delay: 1h, backoff: 1, jitter: 0}
          outputs: {said: "$['body']['fx']['rate']"}
        """,
        outputs=SAID,
    )
    assert not project.failures("""
        mocks: {fetch: [{error: down}, {status: 503}, {body: "<fx><rate>2</rate></fx>"}]}
        expect: ["$['said'] == '2'", "$.run['seconds'] == 7200", {task: fetch, times: 3, with: {method: GET}}]
    """)
    assert not project.failures("""
        mocks: {fetch: {body: {fx: {rate: 3}}}}
        expect: {outputs: {said: 3}}
    """)
    assert "[mocks-used-up]" in project.failures("mocks: {fetch: [{error: down}]}")


def test_now_is_what_a_run_sees_and_a_wait_moves_it(project):
    project.workflow(
        """
        - {type: wait, name: rest, config: {for: 2d}}
        - {type: expression, name: look, outputs: {said: "[$.run['started'], datetime.now(timezone.utc).isoformat()]"}}
        """,
        outputs=SAID,
    )
    assert not project.failures("""
        now: 2031-03-01T09:00+01:00
        expect: ["'2031-03-01' in str($['said'][0])", "$['said'][1].startswith('2031-03-03T08:00:00')"]
    """)


def test_an_answer_is_checked_and_may_come_too_late(project):
    project.workflow(
        "- {type: wait, name: ok, config: {resume: {required: [ok]}}, timeout: 2d, outputs: {said: $}}", outputs=SAID
    )
    assert not project.failures("mocks: {ok: {ok: true}}\nexpect: {outputs: {said: {ok: true}}}")
    assert not project.failures("mocks: {ok: {returns: {ok: true}, after: 3d}}\nexpect: {error: timeout}")
    assert "[bad-answer]" in project.failures("mocks: {ok: {okay: true}}")
    assert "ok: true" in project.failures("")


def test_items_and_tasks_of_children_are_named(project):
    project.workflow(ASK, "child", SAID, "inputs: {text: $.get('text')}")
    project.workflow(
        """
        - type: workflow
          name: child
          foreach: {name: item, value: "['a', 'b', 'c']", concurrent: true}
          inputs: {text: $.get('item')}
          outputs: {said: "$['said']"}
        """,
        outputs=SAID,
    )
    assert not project.failures("""
        mocks: {"child[1]/ask": second, child/ask: [{when: {inputs: {text: c}}, returns: third}, first]}
        expect: [{outputs: {said: [first, second, third]}}, {task: ask, times: 3}]
    """)
    assert not project.failures("""
        mocks: {child: {said: whole}}
        expect: [{outputs: {said: [whole, whole, whole]}}, {task: ask, times: 0}]
    """)


@pytest.mark.parametrize("mode", ["auto", "provider"])
def test_rows_of_a_batch_are_mocked_and_a_second_run_sends_none(project, mode):
    project.write("label.yml", LABEL)
    project.workflow(f"""
        - type: batch
          name: each
          connector: {{name: openai, model: gpt-5-mini}}
          config: {{from: s3://in/, to: "s3://out/all.jsonl", prompt: label, only-new: true, mode: {mode}}}
    """)
    given = """
        files: {s3://in/a.csv: {rows: [{text: nice}, {text: awful}]}}
        mocks: {each: [{when: awful, returns: {mood: bad}}, {mood: good}]}
    """
    assert not project.failures(f"""{given}
        expect: "[row['output']['mood'] for row in $.run['rows']['s3://out/all.jsonl']] == ['good', 'bad']"
    """)
    assert not project.failures(f"""{given}
        before: [{{}}]
        expect: {{task: each, times: 0}}
    """)


def test_a_reply_that_breaks_the_schema_fails_as_a_real_one_would(project):
    project.write("label.yml", LABEL)
    project.workflow("- {type: prompt, name: label}")
    assert "[schema-mismatch]" in project.failures("mocks: {label: {mood: meh}}")


def test_a_mock_that_nothing_takes_fails(project):
    project.workflow(f"{ASK}\n- {{type: prompt, name: never, condition: 'False'}}")
    assert "'never' is mocked, but was never called" in project.failures("mocks: {ask: a, never: b}")
    assert "tests/main.yml:4:20: no call of 'ask' took" in project.failures("mocks: {ask: [a, b]}")


@pytest.mark.parametrize(
    ("test", "words"),
    [
        ("mocks: {aks: a}", "main.yml:4:16: 'main' has no task 'aks'"),
        ("expect: {task: asks, times: 0}", "write 'ask'"),
        ("mock: {ask: a}", "write 'mocks'"),
        ("now: tomorrow", "[bad-time]"),
        ("keep: {mark: 1}", "keeps no 'mark'"),
        ("expect: [1 == 1]", "[bad-expectation]"),
        ("expect: [\"$['a'] ==\"]", "[expression-syntax]"),
        ("mocks: {ask: a, ask: b}", "[repeated-key]"),
        ("workflow: mian", "write 'main'"),
        ("files: {s3://a/b: nowhere.csv}", "[fixture-not-found]"),
        ("files: {../beside.txt: {text: a}}", "not in the project"),
        ("databases: {'sqlite:a.db': create tabel}", "cannot be set up"),
    ],
)
def test_a_mistake_in_a_test_is_placed_and_explained(project, test, words):
    project.workflow(ASK)
    with pytest.raises(Invalid) as refused:
        project.failures(test)
    assert words in str(refused.value)
    assert refused.value.problem.at.line >= 3


def test_a_flow_has_tests_beside_it(project):
    project.write(
        "flow.yml",
        """
        id: fetch
        namespace: acme
        tasks:
          - {id: get, type: io.kestra.plugin.core.http.Request, uri: "https://example.com/{{ secret('PART') }}"}
          - {id: nap, type: io.kestra.plugin.core.flow.Sleep, duration: PT5H}
          - {id: ask, type: io.kestra.plugin.core.flow.Pause, onResume: [{id: why, type: STRING}]}
        outputs:
          - {id: said, type: STRING, value: "{{ outputs.get.body }} {{ outputs.ask.onResume.why }}"}
        tests: []
        """,
    )
    assert not project.failures("""
        workflow: acme/fetch
        mocks: {get: {code: 200, body: hello}, ask: {why: because}}
        expect: [{outputs: {said: hello because}}, {task: get, with: /test-PART}]
    """)


def test_an_agent_is_tested_through_its_workflows(project):
    project.workflow(ASK, "step", """{said: "$.get('said')", workflow-status: "'executed'"}""")
    project.write(
        "a.yml", """agent: {name: helper, title: T, workflows: [{name: step, outputs: {said: "$['said']"}}]}"""
    )
    assert not project.failures("workflow: helper\nmocks: {ask: yes sir}\nexpect: {task: ask, times: 1}")


def test_a_prompt_that_would_be_cached_takes_a_mock_for_each_call(project):
    cached = "type: prompt, name: ask, connector: {cache: true}, inputs: {a: 1}"
    ask = f"- {{{cached}, foreach: {{value: [1, 2]}}, outputs: {{said: $}}}}"
    project.workflow(ask, outputs="""{said: "$.get('said')"}""")
    assert project.failures("mocks: {ask: [a, b]}\nexpect: [{outputs: {said: [a, b]}}]") == ""
