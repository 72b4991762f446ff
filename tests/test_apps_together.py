"""The bus, calls between apps, and governors."""

from support import rpc, sdk
from support.resident import ALLOW, add, ask, notes, probe
from support.waiting import eventually


def answers(client):
    return eventually(lambda: ask(client, "indexer", "seen")["result"]["answers"], "the subscriber's call")


def test_a_subscriber_calls_the_publisher_under_a_governor_and_the_pack_verifies(blank):
    host = blank.init(rules=["allow app:invoke:notes", "read app:invoke:*"])
    for name in ("notes", "indexer", "guard", "counter"):
        add(host, name)
    with rpc.stdio(host) as client:
        assert ask(client, "notes", "add", text="milk")["result"] == {"number": 1}
        assert answers(client) == [{"id": "1", "result": {"text": "milk"}}]
        heard = eventually(lambda: ask(client, "counter", "heard")["result"]["events"], "the JavaScript app to hear")
        assert heard == [{"number": 1}]
        assert [it for it in ask(client, "guard", "asked")["result"] if it["app"] == "notes"] == [
            {"app": "notes", "export": "add", "input": {"text": "milk"}, "caller": "host"},
            {"app": "notes", "export": "get", "input": {"number": 1}, "caller": "indexer"},
        ]
    assert host.ok("list")["effects"][1]["asked_by"] == "app:indexer"
    assert list(host.audited().values()) == ["confirmed"] * 2


def test_a_siblings_call_is_held_for_an_approver_though_the_governor_allows_it(blank):
    host = blank.init(rules=["approve app:invoke:notes/get", ALLOW])
    for name in ("notes", "indexer", "guard"):
        add(host, name)
    with rpc.stdio(host) as client:
        ask(client, "notes", "add", text="milk")
        [held] = eventually(lambda: client("effect.list", state="waiting_approval")["effects"], "the call to be held")
        assert '"indexer"' in host.statement(held["id"])
        assert ask(client, "indexer", "seen")["result"] == {"answers": []}
        host.approve(held["id"])
        assert answers(client)[0]["result"] == {"text": "milk"}


def test_a_governor_that_refuses_fails_or_hangs_denies(blank):
    host = blank.init(rules=[ALLOW])
    add(host, "notes")
    add(host, "guard")
    told = {"refuse": "not that one", "raise": "division", "mumble": "allowed", "die": "ended", "hang": "5 seconds"}
    with rpc.stdio(host) as client:
        for text, cause in told.items():
            denied = ask(client, "notes", "add", text=text)
            assert (denied["outcome"], denied["error"]["code"]) == ("rejected", "governor_denied")
            assert cause in denied["error"]["message"]
        assert ask(client, "notes", "add", text="fine")["outcome"] == "confirmed"
    assert notes(host) == ["fine"]


def test_python_calls_javascript_under_a_governor_which_an_exempt_app_skips(blank):
    host = blank.init(rules=[ALLOW])
    add(host, "probe", "capabilities: [app:invoke:counter]\ngovernance: {exempt: true}\n")
    add(host, "counter")
    add(host, "guard")
    code = """
import json, socket
peer = socket.socket(socket.AF_UNIX)
peer.connect(f'/run/berth/counter/peers/{manifest.name}/rpc.sock')
peer.sendall(b'{"id": 1, "export": "heard", "caller": "notes"}\\n')
result = json.loads(peer.makefile().readline())['result']['caller']
"""
    with sdk.start(host) as client:
        assert client.app.call(app="probe", export="run", input={"code": code})["result"] == "probe"
        asked = client.app.call(app="guard", export="asked")["result"]
    assert [(it["app"], it["caller"]) for it in asked] == [("counter", "probe")]


def test_an_undeclared_sibling_is_refused_and_so_is_another_apps_socket(blank):
    host = blank.init(rules=[ALLOW])
    for name in ("notes", "indexer", "probe"):
        add(host, name)
    with rpc.stdio(host) as client:
        for caller in ("probe", "indexer"):
            code = f"import socket; socket.socket(socket.AF_UNIX).connect('/run/berth/notes/peers/{caller}/rpc.sock')"
            assert "not permitted" in probe(client, code)["error"]["message"]


def test_an_event_reaches_the_others_on_its_exact_topic_and_only_if_it_is_json(blank):
    host = blank.init(rules=[ALLOW])
    add(host, "probe")
    listen = """
import os, queue, time
from berth_sdk import context_bus, context_bus_pb2
other, heard = context_bus.create_unix_socket_context_bus(os.environ['BERTH_CONTEXT_BUS_SOCKET']), queue.Queue()
for topic in ('a', 'b*', 'last'):
    bus.subscribe(topic, heard.put)
bus.subscribe('c', heard.put)()
bus.publish('a', 'its own')
# Once the other has heard this, the bus has taken all of the above.
greeted = queue.Queue()
other.subscribe('hello', greeted.put)
while greeted.empty():
    bus.publish('hello', 1)
    time.sleep(0.01)
other._send(publish=context_bus_pb2.PublishRequest(topic='a', payload=b'{no json'))
for topic in ('b1', 'c', 'a', 'last'):
    other.publish(topic, topic)
result = list(iter(heard.get, 'last'))
"""
    with rpc.stdio(host) as client:
        assert probe(client, listen)["result"] == ["a"]
