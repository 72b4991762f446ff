#!/bin/sh
# Stands in for a Chromium that fails to start, and tells what it inherited.
echo "inherited ${SENDONCE_TEST_HOST:-nothing}" >&2
