"""The licences of the crates in the binary, which must travel with it."""

import json
import re
import subprocess
from pathlib import Path

LICENCE_FILE = re.compile(r"licen[cs]e|copying|copyright|notice", re.IGNORECASE)


def notices(root: Path, processor: str) -> str:
    """Each crate with its licence's name, then each different text once."""
    command = [
        "cargo",
        "metadata",
        "--locked",
        "--format-version=1",
        f"--filter-platform={processor}-unknown-linux-gnu",
    ]
    metadata = json.loads(subprocess.check_output(command, cwd=root))
    crates = {crate["id"]: crate for crate in metadata["packages"]}
    needs = {node["id"]: node["deps"] for node in metadata["resolve"]["nodes"]}
    linked = [key for key in metadata["workspace_members"] if crates[key]["name"] == "sendonce"]
    for key in linked:
        normal = (need["pkg"] for need in needs[key] if any(use["kind"] is None for use in need["dep_kinds"]))
        linked.extend(need for need in normal if need not in linked)

    names: list[str] = []
    texts: dict[str, list[str]] = {}
    for crate in sorted((crates[key] for key in linked if crates[key]["source"]), key=lambda crate: crate["id"]):
        name = f"{crate['name']} {crate['version']}"
        names.append(f"{name}: {crate['license'] or 'see below'}")
        for path in sorted(Path(crate["manifest_path"]).parent.iterdir()):
            if LICENCE_FILE.match(path.name) and path.is_file():
                texts.setdefault(path.read_text(encoding="utf-8", errors="replace").strip(), []).append(name)
    sections = (f"==== {', '.join(users)} ====\n\n{text}" for text, users in texts.items())
    return "\n\n".join(["sendonce is built from these crates.", "\n".join(names), *sections]) + "\n"
