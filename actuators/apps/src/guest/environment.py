"""Makes an app's virtual environment, which sees this Python's packages behind its own."""

import site
import sys
import sysconfig
import venv
from pathlib import Path

folder = Path(sys.argv[1])
venv.EnvBuilder(symlinks=True).create(folder)
packages = folder / "lib" / f"python{sysconfig.get_python_version()}" / "site-packages"
(packages / "host.pth").write_text("".join(f"import site; site.addsitedir({it!a})\n" for it in site.getsitepackages()))
for name in ("pip", "pip3"):
    script = folder / "bin" / name
    script.write_text('#!/bin/sh\nexec "${0%/*}/python" -m pip "$@"\n')
    script.chmod(0o755)
