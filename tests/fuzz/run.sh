#!/usr/bin/env bash
# run.sh TARGET [LIBFUZZER_OPTION]...: fuzzes one target, by default for two minutes.
set -euo pipefail
cd "$(dirname "$0")"
target=${1:?name a target from README.md} root=../.. build=${CARGO_TARGET_DIR:-target}
work=$build/fuzz/$target
shift

# The same versions as the product's.
[[ Cargo.lock -nt $root/Cargo.lock ]] || cp $root/Cargo.lock .
RUSTC_WRAPPER=$PWD/instrument.sh cargo build --release --quiet

mkdir -p "$work/corpus"
case $target in
  log) cp $root/fixtures/v1/ledger/log "$work/corpus" ;;
  pack | history) cp $root/fixtures/v1/*.pack $root/fixtures/v1/vectors/*.pack "$work/corpus" ;;
  *) SENDONCE_FUZZ=$target SENDONCE_FUZZ_SEED=$work/corpus "$build/release/sendonce-fuzz" -runs=0 2>/dev/null ;;
esac
SENDONCE_FUZZ=$target exec nice "$build/release/sendonce-fuzz" "$work/corpus" -artifact_prefix="$work/" \
  -max_total_time=120 -timeout=20 -print_final_stats=1 "$@"
