"""The governor. The text of a note tells it how to behave."""

import os
import threading

from berth_sdk import define_app

asked = []
VERDICTS = {
    "refuse": lambda: {"allowed": False, "reason": "not that one"},
    "raise": lambda: 1 / 0,
    "die": lambda: os._exit(1),
    "hang": threading.Event().wait,
    "mumble": lambda: {"allowed": "yes"},
}


def evaluate(action):
    asked.append(action)
    return VERDICTS.get((action["input"] or {}).get("text"), lambda: {"allowed": True, "reason": ""})()


def setup(app):
    app.export("evaluate_action", evaluate)
    app.export("asked", lambda _: asked)


app = define_app(setup)
