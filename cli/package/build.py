"""Puts a built binary and the SDKs into packages. `make dist` runs this.

The same inputs give the same bytes: nothing of the time, the user, the umask or the checkout's path gets in.
"""

import argparse
import gzip
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from collections.abc import Iterable
from pathlib import Path

from notices import notices
from wheel.wheelfile import WheelFile  # type: ignore[import-untyped]

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
EPOCH = 1767225600
"""The date of every file in the wheels and the tarball. npm has one of its own."""
MANYLINUX_LIBRARIES = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s)\.so\.\d|ld-linux.*")
PROCESSORS = {"Advanced Micro Devices X86-64": "x86_64", "AArch64": "aarch64"}
COMPLETIONS = {
    "bash": "share/bash-completion/completions/sendonce",
    "fish": "share/fish/vendor_completions.d/sendonce.fish",
    "zsh": "share/zsh/site-functions/_sendonce",
}
NOTICES = "THIRD-PARTY-LICENSES.txt"


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, encoding="utf-8")


def version_of(binary: Path) -> str:
    """The SDKs are generated from the binary, so they are released together."""
    versions = {
        "the binary": output(binary, "--version").split()[-1],
        "pyproject.toml": tomllib.loads((ROOT / "sdk/python/pyproject.toml").read_text())["project"]["version"],
        "package.json": json.loads((ROOT / "sdk/js/package.json").read_text())["version"],
    }
    if len(set(versions.values())) > 1:
        sys.exit(f"The versions differ: {versions}")
    return str(versions["the binary"])


def platform_of(binary: Path) -> tuple[str, str]:
    """The processor, and the wheel tag of the oldest glibc that can run the binary."""
    elf = output("readelf", "--wide", "--file-header", "--dynamic", "--version-info", binary)
    processor = PROCESSORS.get(re.findall(r"Machine: +(.*)", elf)[0])
    glibc = max((int(minor) for minor in re.findall(r"Name: GLIBC_2\.(\d+)", elf)), default=None)
    others = [name for name in re.findall(r"Shared library: \[(.*)\]", elf) if not MANYLINUX_LIBRARIES.fullmatch(name)]
    if not processor or not glibc or others:
        sys.exit(f"{binary} is no manylinux program: build it for x86-64 or AArch64 with glibc, and without {others}.")
    return processor, f"manylinux_2_{glibc}_{processor}"


def staged(sdk: str, patterns: Iterable[str], work: Path) -> Path:
    """A copy of an SDK with the licence, since a build tool takes only what is in its folder."""
    source, copy = ROOT / "sdk" / sdk, work / sdk
    for path in (path for pattern in patterns for path in source.glob(pattern)):
        place = copy / path.relative_to(source)
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, place)
    shutil.copyfile(ROOT / "LICENSE", copy / "LICENSE")
    return copy


def pure_wheel(work: Path, out: Path, version: str) -> Path:
    source = staged("python", ["pyproject.toml", "sendonce/**/*.py", "sendonce/py.typed"], work)
    output(sys.executable, "-m", "build", "--quiet", "--wheel", "--no-isolation", "--outdir", out, source)
    return out / f"sendonce-{version}-py3-none-any.whl"


def platform_wheel(pure: Path, binary: Path, licences: str, tag: str, work: Path, compress: bool) -> Path:
    """The pure wheel, with the binary as its script: so no Python starts when the command does."""
    name, tree = pure.name.removesuffix("-py3-none-any.whl"), work / "wheel"
    shutil.unpack_archive(pure, tree, "zip")
    (scripts := tree / f"{name}.data/scripts").mkdir(parents=True)
    shutil.copyfile(binary, scripts / "sendonce").chmod(0o755)
    (tree / f"{name}.dist-info/licenses" / NOTICES).write_text(licences, encoding="utf-8")
    about = tree / f"{name}.dist-info/WHEEL"
    about.write_text(about.read_text().replace("Purelib: true", "Purelib: false").replace("-none-any", f"-none-{tag}"))
    path = pure.with_name(f"{name}-py3-none-{tag}.whl")
    with WheelFile(path, "w", zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED) as wheel:
        wheel.write_files(str(tree))
    return path


def npm_package(work: Path, out: Path) -> Path:
    source = staged("js", ["package.json", "*.js", "*.d.ts"], work)
    return out / output("npm", "pack", "--silent", "--offline", "--pack-destination", out, source).strip()


def tarball(path: Path, binary: Path, verifier: Path, licences: str, compress: bool) -> Path:
    """Laid out like /usr/local. It lists no folders, so unpacking it there leaves their modes alone."""
    documents = [ROOT / "LICENSE", ROOT / "CHANGELOG.md", ROOT / "docs/effect.schema.json"]
    files = {
        "bin/sendonce": binary.read_bytes(),
        "lib/systemd/system/sendonce.service": (HERE / "sendonce.service").read_bytes(),
        "lib/sysusers.d/sendonce.conf": (HERE / "sysusers.conf").read_bytes(),
        "share/doc/sendonce/verifier.html": verifier.read_bytes(),
        f"share/doc/sendonce/{NOTICES}": licences.encode(),
        **{f"share/doc/sendonce/{document.name}": document.read_bytes() for document in documents},
        **{place: output(binary, "completions", shell).encode() for shell, place in COMPLETIONS.items()},
    }
    with gzip.GzipFile(path, "wb", 9 if compress else 0, mtime=0) as zipped, tarfile.TarFile(None, "w", zipped) as tar:
        for name, content in sorted(files.items()):
            entry = tarfile.TarInfo(f"{path.name.removesuffix('.tar.gz')}/{name}")
            entry.size, entry.mtime, entry.mode = len(content), EPOCH, 0o755 if name.startswith("bin/") else 0o644
            tar.addfile(entry, io.BytesIO(content))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "--binary", "--verifier", "--out":
        parser.add_argument(name, required=True, type=lambda path: Path(path).resolve())
    parser.add_argument("--no-compress", dest="compress", action="store_false", help="quicker, for a debug binary")
    given = parser.parse_args()
    binary, out = given.binary, given.out

    os.umask(0o022)
    os.environ.update(SOURCE_DATE_EPOCH=str(EPOCH), LC_ALL="C.UTF-8", LANGUAGE="")
    version, (processor, tag) = version_of(binary), platform_of(binary)
    licences, tar = notices(ROOT, processor), out / f"sendonce-{version}-linux-{processor}.tar.gz"
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        packages = [
            pure := pure_wheel(Path(work), out, version),
            platform_wheel(pure, binary, licences, tag, Path(work), given.compress),
            npm_package(Path(work), out),
            tarball(tar, binary, given.verifier, licences, given.compress),
        ]
    digests = "".join(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in sorted(packages))
    (out / "SHA256SUMS").write_text(digests)
    print(digests, end="")


if __name__ == "__main__":
    main()
