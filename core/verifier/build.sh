#!/usr/bin/env bash
# build.sh OUT.html [PROFILE]: builds the verifier page, from the repository's root, with a cargo that has the wasm32 target.
set -euo pipefail
out=$1 profile=${2:-release} target=wasm32-unknown-unknown here=core/verifier

cargo build --locked --package sendonce-verifier --target $target --profile "$profile" --target-dir target/wasm

mkdir -p "$(dirname "$out")"
base64 "target/wasm/$target/${profile/dev/debug}/sendonce_verifier.wasm" | sed \
  -e '/^@WASM@$/{r /dev/stdin' -e 'd}' \
  -e "/^@SCRIPT@$/{r $here/page.mjs" -e 'd}' \
  -e '/^@STYLE@$/{r cli/templates/report/report.css' -e 'd}' \
  $here/page.html >"$out"
