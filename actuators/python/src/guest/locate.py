"""Tells the host where this interpreter and its libraries are. It runs outside the jail, so it runs nothing else."""

import os
import sys

prefixes = {sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix}
# Never a whole prefix or a folder that a .pth file adds: either can be a project, with its keys.
libraries = [path for path in sys.path if any(path.startswith(os.path.join(prefix, "")) for prefix in prefixes)]
libraries += [os.path.join(prefix, name) for prefix in prefixes for name in ("lib", "pyvenv.cfg", "share/zoneinfo")]
# Importing json would take a third of this program's time. What a shim printed comes before the first NUL.
fields = ["", *map(str, sys.version_info[:2]), sys.executable, *libraries, ""]
sys.stdout.flush()
sys.stdout.buffer.write(os.fsencode("\0".join(fields)))
