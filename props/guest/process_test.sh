#!/usr/bin/env bash
# The socket API on Soft-RoCE with real threads, signals, fork and exit.
set -euo pipefail

chmod a+rw /dev/infiniband/*  # As udev would. One test runs as nobody.
"$WEIR_ROOT/bazel-bin/backends/verbs/process_test" "$@"
