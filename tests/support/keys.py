"""Approvers' keys and signatures, made by the real `ssh-keygen`."""

import subprocess
from pathlib import Path


def new_key(path: Path, *options: str, passphrase: str = "") -> Path:
    """Returns the private key's path. The public key is beside it, with `.pub` added."""
    subprocess.run(["ssh-keygen", "-q", *(options or ("-t", "ed25519")), "-N", passphrase, "-f", path], check=True)
    return path


def sign(text: str, key: Path, namespace: str = "sendonce-grant") -> bytes:
    command = ["ssh-keygen", "-q", "-Y", "sign", "-n", namespace, "-f", key]
    return subprocess.run(command, input=text.encode(), stdout=subprocess.PIPE, check=True).stdout
