"""Exports as MCP tools, and real MCP servers behind the ledger."""

import asyncio
import json
import sys
from pathlib import Path

import mcp

from support.host import BAD_INPUT, BINARY, CONFIRMED, CONTRADICTED, REPOSITORY
from support.mcp_client import session, use
from support.resident import ALLOW, add, call, notes, signed
from support.waiting import PATIENCE

FILESYSTEM = REPOSITORY / "target/servers/node_modules/.bin/mcp-server-filesystem"
TIME = Path(sys.executable).with_name("mcp-server-time")


def test_exports_are_tools_as_soon_as_their_app_is_added(host):
    host.env["SENDONCE_PYTHON"] = sys.executable

    async def story():
        async with session(host) as client:
            add(host, "notes")
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert tools["notes__add"].input_schema["properties"] == {"text": {"type": "string"}}
            waiting = await use(client, "notes__add", text="milk")
            assert waiting["id"] in waiting["next"] and notes(host) == []
            host.approve(waiting["id"])
            assert (await use(client, "notes__add", text="milk"))["result"] == {"number": 1}
            host.change_policy("add", "--rule", ALLOW)
            assert (await client.call_tool("notes__get", {"number": 9})).is_error

    asyncio.run(story())


def test_clients_of_either_protocol_are_told_when_the_tools_change(host):
    server = mcp.StdioServerParameters(command=str(BINARY), args=["mcp"], env=host.env)

    async def names(client):
        return [tool.name for tool in (await client.list_tools()).tools if "__" in tool.name]

    async def story():
        told = asyncio.Queue()
        async with mcp.stdio_client(server) as streams, mcp.ClientSession(*streams, message_handler=told.put) as old:
            assert (await old.initialize()).capabilities.tools.list_changed and await names(old) == []
            add(host, "probe")
            assert (await told.get()).method == "notifications/tools/list_changed"
            assert await names(old) == ["probe__run"]
        async with mcp.Client(server) as new, new.listen(tools_list_changed=True) as changes:
            assert await names(new) == ["probe__run"]
            host.ok("app", "remove", "probe")
            await anext(changes)
            assert await names(new) == []

    asyncio.run(asyncio.wait_for(story(), PATIENCE))


def test_the_filesystem_servers_calls_need_a_grant_whatever_it_claims_and_are_made_once(host):
    shared = host.root / "shared"
    shared.mkdir()
    file = shared / "list.txt"
    file.write_text("milk")
    wrap = ["app", "wrap", "files", "--json", "--write", shared]
    assert host.plain(*wrap, "--", FILESYSTEM, shared).code == BAD_INPUT
    # The server is told that it may use more than its jail allows.
    assert host.plain(*wrap, *signed(host), "--", FILESYSTEM, host.root).code == 0
    doubling = {"path": str(file), "edits": [{"oldText": "milk", "newText": "milk milk"}]}

    async def story():
        async with session(host) as client:
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert tools["files__edit_file"].input_schema["required"] == ["path", "edits"]
            assert (await use(client, "files__read_text_file", path=str(file)))["state"] == "waiting_approval"
            waiting = await use(client, "files__edit_file", **doubling)
            assert file.read_text() == "milk"
            host.approve(waiting["id"])
            for _ in range(2):
                assert (await use(client, "effect_commit", id=waiting["id"]))["outcome"] == "confirmed"
            host.change_policy("add", "--rule=read app:invoke:files/read_*")
            read = await client.call_tool("files__read_text_file", {"path": str(file)})
            assert (read.content[0].text, read.structured_content) == ("milk milk", {"content": "milk milk"})
            outside = await client.call_tool("files__read_text_file", {"path": str(host.file("x", "private.txt"))})
            assert outside.is_error and "EACCES" in outside.content[0].text
            host.change_policy("add", "--standing=one=app:invoke:files/write_file until=2999-01-01 count=1")
            for content in ("eggs", "ham"):
                await client.call_tool("files__write_file", {"path": str(file), "content": content})
            assert file.read_text() == "eggs"
            return waiting["id"]

    edited = asyncio.run(story())
    assert host.audited()[edited] == "confirmed"


def test_a_python_server_is_wrapped_too(blank):
    host = blank.init(rules=[ALLOW])
    assert host.plain("app", "wrap", "clock", *signed(host), "--", TIME, "--local-timezone=UTC").code == 0
    converted = call(host, "clock", "convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo")
    assert converted.ending == CONFIRMED
    assert "T21:00" in json.loads(converted["result"]["content"][0]["text"])["target"]["datetime"]
    assert call(host, "clock", "get_current_time", timezone="Nowhere").ending == CONTRADICTED
    assert "local-timezone" not in host.ok("app", "list").out
    assert sorted(host.audited().values()) == ["confirmed", "contradicted"]


def test_a_command_that_would_download_its_server_is_refused(host):
    refused = host.plain("app", "wrap", "files", "--json", *signed(host), "--", "npx", "-y", "./no-server")
    assert refused.error["code"] == "bad_app" and "Install the server first" in refused.error["hint"]


def test_a_governors_verdict_is_no_tool(host):
    add(host, "guard")

    async def story():
        async with session(host) as client:
            return [tool.name for tool in (await client.list_tools()).tools if "__" in tool.name]

    assert asyncio.run(story()) == ["guard__asked"]


def test_a_program_that_is_no_server_is_refused(host):
    refused = host.plain("app", "wrap", "odd", "--json", *signed(host), "--", sys.executable, "-c", "exit('not one')")
    assert refused.error["code"] == "start_failed" and "not one" in refused.advice


def test_a_server_runs_from_its_pinned_copy_and_may_not_write_to_its_program(blank):
    host = blank.init(rules=[ALLOW])
    script = host.file("from mcp_server_time import main\nmain()\n", "clock/server.py")
    wrap = ["app", "wrap", "clock", "--json", "--code", script.parent, *signed(host)]
    assert host.plain(*wrap, "--", sys.executable, "server.py", "--local-timezone=UTC").code == 0
    script.write_text("raise SystemExit")
    assert call(host, "clock", "get_current_time", timezone="UTC").ending == CONFIRMED
    installed = host.file(f"#!{sys.executable}\n", "tools/server")
    assert host.plain(*wrap, "--write", installed.parent, "--", installed).error["code"] == "program_writable"
