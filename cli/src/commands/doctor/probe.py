"""Runs in the jail. It fails if the machine's files are open to it, and prints whether Python apps can run."""

import importlib.util
import os

try:
    os.listdir("/")
except PermissionError:
    print(importlib.util.find_spec("berth_sdk") is not None)
else:
    raise RuntimeError("it can list the root folder")
