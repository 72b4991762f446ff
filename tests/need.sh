#!/usr/bin/env bash
# need.sh TOOL...: makes sure of each tool. As root it installs Debian's package; otherwise it names what is missing.
set -euo pipefail

present() {
  case $1 in
    venv) python3 -c 'import ensurepip, venv' ;;
    chromium) command -v "${SENDONCE_CHROMIUM:-chromium}" ;;
    at-spi) test -e /usr/share/dbus-1/services/org.a11y.Bus.service && command -v dbus-daemon && command -v dbus-send ;;
    postgres) ls /usr/lib/postgresql/*/bin/initdb || command -v initdb ;;
    *) command -v "$1" ;;
  esac >/dev/null 2>&1
}

stop() {
  echo "$1" >&2
  exit 1
}

packages=()
for tool in "$@"; do
  present "$tool" && continue
  case $tool in
    cargo) stop "cargo is missing: install the current stable Rust with rustup." ;;
    micromamba) stop "micromamba is missing: install it so that it can fetch Gitea, or set GITEA to a gitea binary." ;;
    at-spi) packages+=(at-spi2-core dbus-bin dbus-daemon fonts-dejavu-core) ;;
    node) packages+=(nodejs) ;;
    Xephyr) packages+=(xserver-xephyr) ;;
    Xvfb) packages+=(xvfb) ;;
    postgres) packages+=(postgresql) ;;
    cc) packages+=(build-essential) ;;
    ssh-keygen) packages+=(openssh-client) ;;
    systemd-analyze) packages+=(systemd) ;;
    venv) packages+=(python3-venv) ;;
    *) packages+=("$tool") ;;
  esac
done

((${#packages[@]})) || exit 0
if ((EUID != 0)) || ! present apt-get; then
  stop "Missing: ${packages[*]}. On Debian: sudo apt-get install ${packages[*]}"
fi
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${packages[@]}"
