"""Takes the machine's own modules from the host, as the jail has no file to load them from."""

import json
import os
import sys
import types

sources = bytearray()
while not sources.endswith(b"\n"):
    sources += os.read(0, 1 << 16) or sys.exit()
for name, source in json.loads(sources):
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, f"<{name}>", "exec"), vars(module))
sys.modules["sendonce_worker"].serve()
