#!/usr/bin/env bash
# build.sh OUT.html [PROFILE]: builds the verifier page. Run it from the repository's root.
set -euo pipefail
out=$1 profile=${2:-release} target=wasm32-unknown-unknown here=core/verifier

# Without that target's standard library, fetch a toolchain that has it.
if [[ ! -d $(rustc --print target-libdir --target $target) ]]; then
  version=1.96.0
  toolchain=$PWD/target/wasm-rust-$version
  if [[ ! -d $toolchain/lib/rustlib/$target ]]; then
    command -v micromamba >/dev/null || { echo "Run: rustup target add $target" >&2; exit 1; }
    micromamba create --yes --quiet --prefix "$toolchain" --override-channels --channel conda-forge \
      "rust=$version" "rust-std-$target=$version"
  fi
  export PATH=$toolchain/bin:$PATH CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=cc
fi
cargo build --locked --package sendonce-verifier --target $target --profile "$profile" --target-dir target/wasm

mkdir -p "$(dirname "$out")"
base64 "target/wasm/$target/${profile/dev/debug}/sendonce_verifier.wasm" | sed \
  -e '/^@WASM@$/{r /dev/stdin' -e 'd}' \
  -e "/^@SCRIPT@$/{r $here/page.js" -e 'd}' \
  -e '/^@STYLE@$/{r cli/templates/report/report.css' -e 'd}' \
  $here/page.html >"$out"
