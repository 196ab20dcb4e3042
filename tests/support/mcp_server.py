"""A real MCP server. As a script it speaks over its standard streams."""

import itertools
import os

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError


def shop():
    server, numbers = MCPServer("shop"), itertools.count(1)

    @server.tool()
    def stock(item: str, shopId: str) -> str:
        """How many are left."""
        return f"3 of {item} at {shopId}"

    @server.tool()
    def ticket() -> str:
        """Draw the next ticket."""
        return f"{os.environ.get('DESK')} {next(numbers)}"

    @server.tool()
    def close() -> str:
        raise ToolError("the till is open")

    return server


if __name__ == "__main__":
    shop().run()
