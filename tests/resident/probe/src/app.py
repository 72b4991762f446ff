"""Runs the Python that it is given, and returns `result`, so that one app can try anything."""

from berth_sdk import define_app

scope = {}


def run(given):
    exec(given["code"], scope)
    return scope.pop("result", None)


def setup(app):
    app.on_agent_ready(lambda context: scope.update(bus=context.context_bus, manifest=context.manifest))
    app.export("run", run)


app = define_app(setup)
