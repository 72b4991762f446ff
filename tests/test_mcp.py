"""`sendonce mcp`, mostly through the official client."""

import asyncio
import json
import re

from mcp import Client, StdioServerParameters

from support import rpc
from support.host import BINARY
from support.mcp_client import session, use
from support.messages import Hold, data
from support.steps import effect, http


def bare(host, version="2025-06-18"):
    """A session with no client library in the way."""
    client = rpc.stdio(host, command=("mcp",))
    client("initialize", protocolVersion=version, capabilities={}, clientInfo={"name": "test", "version": "1"})
    client.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')
    return client


def test_the_tools_are_few_small_and_plain(host):
    with bare(host) as client:
        listing = client("tools/list")
    text = json.dumps(listing, separators=(",", ":"))
    assert len(listing["tools"]) <= 14 and len(text) <= 11_000
    assert not re.search(r'"(\$ref|\$defs|oneOf|anyOf|allOf)"|"type":\[', text)
    for tool in listing["tools"]:
        assert re.fullmatch(r"[a-z_]{1,20}", tool["name"]) and tool["description"]
        assert tool["inputSchema"]["type"] == "object" and tool["inputSchema"]["properties"]
    assert "fill(target,value)" in text
    harmless = [tool["name"] for tool in listing["tools"] if tool.get("annotations") == {"readOnlyHint": True}]
    assert harmless == ["surface_observe", "effect_show", "describe"]


def test_a_batch_gets_one_array_even_if_a_request_in_it_is_cancelled(host, shop):
    waits = {"name": "effect_run", "arguments": {"effect": shop.by_http(), "wait_ms": 3_600_000}}
    batch = [
        {"id": "ping", "method": "ping"},
        {"id": "waits", "method": "tools/call", "params": waits},
        {"id": "cursor", "method": "tools/list", "params": {"cursor": "made up"}},
        {"method": "notifications/cancelled", "params": ["a notification gets no answer, however wrong"]},
    ]
    with bare(host, "2025-03-26") as client:
        client.write(json.dumps([{"jsonrpc": "2.0", **message} for message in batch]).encode() + b"\n")
        host.wait_for_state("pay-1", "waiting_approval")
        client.write(b'{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"waits"}}\n')
        codes = {it["id"]: it.get("error", {}).get("code") for it in client.answer(rpc.BATCH)}
    assert codes == {"ping": None, "cursor": -32602}


def test_every_operation_for_agents_can_be_found_and_no_other(host):
    async def story():
        async with session(host) as client:
            tools = {tool.name: tool.description for tool in (await client.list_tools()).tools}
            for it in host.ok("operations")["operations"]:
                name, described = it["name"], await use(client, "describe", method=it["name"])
                if it["audience"] == "agents":
                    assert described == it["params"] and described["type"] == "object"
                    assert name.replace(".", "_") in tools or name in tools["call"]
                else:
                    called = await use(client, "call", method=name)
                    assert described["error"]["code"] == called["error"]["code"] == "bad_method"
            assert await use(client, "call", method="effect.list", params={"limit": 1}) == {"effects": []}
            assert "describe" in (await use(client, "effect_show", di="x"))["error"]["hint"]

    asyncio.run(story())


def test_a_waiting_effect_says_what_to_do_next(host, shop):
    async def story():
        async with session(host) as client:
            waiting = await use(client, "effect_run", effect=shop.by_http())
            assert "sendonce approve pay-1" in waiting["next"] and waiting["asked_by"].startswith("mcp:")
            tool, arguments = re.search(r"call (\w+) with (\{.*\})", waiting["next"]).groups()
            commit = asyncio.create_task(use(client, tool, **json.loads(arguments)))
            await asyncio.to_thread(host.approve)
            assert (await commit)["outcome"] == "confirmed"

    asyncio.run(story())
    assert len(shop.writes) == 1


def test_a_client_may_negotiate_its_newest_protocol(host):
    async def story():
        async with Client(StdioServerParameters(command=str(BINARY), args=["mcp"], env=host.env)) as client:
            assert await use(client, "call", method="effect.list") == {"effects": []}

    asyncio.run(story())


def test_a_cancelled_call_sends_nothing(allowing, shop):
    shop.routes["GET /slow"] = hold = Hold(data({}))
    payment = effect(http("GET", f"{shop.url}/slow"), *shop.by_http()["steps"])

    async def story():
        async with session(allowing) as client:
            call = asyncio.create_task(use(client, "effect_run", effect=payment))
            await asyncio.to_thread(hold.wait_until_reached)
            call.cancel()
            await asyncio.to_thread(allowing.wait_for_state, "pay-1", "finished")
            assert (await use(client, "effect_show", id="pay-1"))["error"]["code"] == "cancelled"

    asyncio.run(story())
    assert not shop.writes


def test_only_protocol_is_printed_and_numbers_keep_their_spelling(allowing, shop):
    allowing.env["SENDONCE_LOG"] = "trace"
    arguments = {"effect": effect(http("POST", f"{shop.url}/payments", json={"amount": "EXACT"}))}
    call = {"jsonrpc": "2.0", "id": "x", "method": "tools/call"}
    call["params"] = {"name": "effect_run", "arguments": arguments}
    with bare(allowing) as client:
        for line in b"{nope", b"\xff":
            client.write(line + b"\n")
            assert client.answer(None)["error"]["code"] == -32700
        client.write(json.dumps(call).replace('"EXACT"', "120.00").encode() + b"\n")
        client.end_input()
        assert json.loads(client.result("x")["content"][0]["text"])["outcome"] == "confirmed"
    assert shop.writes[0].body == b'{"amount":120.00}'


def test_a_session_outlives_a_restart_of_the_host_that_it_relays_to(host):
    socket = host.root / "agents.sock"

    async def story():
        async with session(host, "--socket", socket, "--dir", "nowhere") as client:
            assert (await use(client, "call", method="effect.list"))["error"]["code"] == "no_host"
            for _ in range(2):
                server = rpc.serve(host, "--socket", socket)
                assert await use(client, "call", method="effect.list") == {"effects": []}
                server.kill()

    asyncio.run(story())
