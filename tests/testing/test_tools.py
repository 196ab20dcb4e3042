import sys

import pytest

from flowmill.core.problem import Invalid

SAID = """{said: "$.get('said')"}"""
CALLS = "ask: [{tool-calls: [{name: refund, arguments: {order: 7}}]}, Done.]"
SERVER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("shop")

@server.tool()
def refund(order: int) -> str:
    return f"refunded {order}"

server.run()
"""


def agent(project, tool):
    project.workflow(
        f"- {{type: prompt, name: ask, inputs: {{a: b}}, tools: [{tool}], outputs: {{said: $}}}}", outputs=SAID
    )


def test_rounds_approvals_and_tools_are_mocked(project):
    schema = "schema: {inputs: {properties: {order: {type: integer}}}}"
    project.workflow("- {type: http, name: pay, config: {url: 'https://example.com'}}", "refund", more=schema)
    agent(project, "{workflow: refund, approve: true}")
    assert not project.failures(f"""
        mocks: {{{CALLS}, approve-refund: {{approved: true}}, refund/pay: {{}}}}
        expect:
        - outputs: {{said: Done.}}
        - {{task: refund, times: 1, with: {{inputs: {{order: 7}}}}}}
        - {{task: ask, times: 2}}
    """)
    assert not project.failures(f"""
        mocks: {{{CALLS}, approve-refund: {{approved: true}}, refund: {{error: no such order}}}}
        expect: [{{task: ask, times: 1, with: no such order}}, {{task: pay, times: 0}}]
    """)
    assert "approve-refund:\n        approved: true" in project.failures(f"mocks: {{{CALLS}}}")
    assert "tool-calls" in project.failures("")
    with pytest.raises(Invalid, match="write 'refund'"):
        project.failures("mocks: {refnd: a}")


def test_an_mcp_server_is_mocked_or_recorded(project):
    project.write("shop.py", SERVER)
    agent(project, f"{{mcp: {{command: [{sys.executable}, shop.py]}}}}")
    told = "\nexpect: {task: ask, with: refunded 7}"
    assert "lists an MCP server's tools" in project.failures(f"mocks: {{{CALLS}}}")
    assert "refund: its result" in project.failures(f"mcp: {{shop.py: [refund]}}\nmocks: {{{CALLS}}}")
    assert not project.failures(f"mcp: {{shop.py: [refund]}}\nmocks: {{{CALLS}, refund: refunded 7}}{told}")

    assert not project.failures(f"mocks: {{{CALLS}}}{told}", record=True)
    (project.folder / "shop.py").unlink()
    assert not project.failures(f"mocks: {{{CALLS}}}{told}")


def test_an_outage_is_answered_by_the_fallback(project):
    project.write("flowmill.yml", "models: {default: [openai/gpt-5-mini, anthropic/claude-haiku-4-5]}")
    project.workflow("- {type: prompt, name: ask, inputs: {a: b}}")
    assert not project.failures("""
        mocks: {ask: [{error: down, code: provider-down}, fine]}
        expect: {task: ask, times: 1, with: {model: anthropic/*}}
    """)
