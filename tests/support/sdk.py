"""The SDKs as users get them: the Python package importable, and the JavaScript one installed by name."""

import json
import shutil
import subprocess
import sys

from .host import BINARY, REPOSITORY, Host
from .steps import Json

sys.path.insert(0, str(REPOSITORY / "sdk/python"))

import sendonce


def start(host: Host) -> sendonce.Host:
    return sendonce.start(host.dir, binary=BINARY, env=host.env)


def node(host: Host, script: str, given: Json) -> subprocess.Popen[str]:
    """Starts a script from `tests/js`, which finds `given` as its first argument."""
    shutil.copytree(REPOSITORY / "sdk/js", host.root / "node_modules/sendonce", dirs_exist_ok=True)
    argv = ["node", shutil.copy(REPOSITORY / "tests/js" / script, host.root), json.dumps(given)]
    env = {**host.env, "SENDONCE": str(BINARY)}
    return subprocess.Popen(argv, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
