#!/usr/bin/env bash
# Wraps rustc, so that only the project's own code is traced and checked for overflow, on a stable toolchain.
if [[ ${CARGO_PKG_NAME:-} == sendonce-* ]]; then
  exec "$@" -C opt-level=1 -C debug-assertions -C overflow-checks -C passes=sancov-module \
    -Cllvm-args=-sanitizer-coverage-{level=4,inline-8bit-counters,pc-table,trace-compares}
fi
exec "$@"
