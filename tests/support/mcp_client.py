"""The official MCP client, connected to `sendonce mcp`."""

import contextlib
import json
import sys
from collections.abc import AsyncIterator
from typing import Any

from mcp import ClientSession, StdioServerParameters, stdio_client

from .host import BINARY, Host
from .steps import Json
from .waiting import PATIENCE


@contextlib.asynccontextmanager
async def session(host: Host, *options: object) -> AsyncIterator[ClientSession]:
    server = StdioServerParameters(command=str(BINARY), args=["mcp", *map(str, options)], env=host.env)
    async with stdio_client(server, sys.stderr) as streams, ClientSession(*streams, PATIENCE) as client:
        await client.initialize()
        yield client


async def use(client: ClientSession, tool: str, /, **arguments: Any) -> Json:
    """The JSON with which a tool's answer starts."""
    result = await client.call_tool(tool, arguments)
    answer = json.loads(result.content[0].text)
    assert result.is_error == (list(answer) == ["error"]), result
    return answer
