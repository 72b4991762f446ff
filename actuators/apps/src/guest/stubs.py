"""Answers one request with a stub input for each export, built from the export's Pydantic model."""

import importlib
import json
import sys

checks = importlib.import_module("berth_sdk.check_exports")
runtime = importlib.import_module("berth_sdk.runtime")

request = json.loads(sys.stdin.readline())
_, entry = runtime.default_paths()
models = {name: export.input_model for name, export in runtime.load_app(entry).exports.items()}
stubs = {name: checks.stub_model_input(model) for name, model in models.items() if model}
print(json.dumps({"id": request["id"], "result": stubs}))
