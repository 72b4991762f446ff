"""The subscriber. It asks `notes` for each note that it hears of."""

import json
import socket

from berth_sdk import define_app

answers = []


def fetch(event):
    with socket.socket(socket.AF_UNIX) as peer:
        peer.connect("/run/berth/notes/peers/indexer/rpc.sock")
        peer.sendall(json.dumps({"id": "1", "export": "get", "input": event, "caller": "host"}).encode() + b"\n")
        answers.append(json.loads(peer.makefile().readline()))


def setup(app):
    app.on_agent_ready(lambda context: context.context_bus.subscribe("note.added", fetch))
    app.export("seen", lambda _: {"answers": answers})


app = define_app(setup)
