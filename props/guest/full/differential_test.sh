#!/usr/bin/env bash
# The differential suite under the preload, over RDMA. Arguments go to props/differential/compare.
set -euo pipefail

# Copies start faster than the host's files do.
cd "$(mktemp -d)"
cp "$WEIR_ROOT"/bazel-bin/{props/differential/cases,tools/preload/libweir-preload.so} .

# An emulated machine can stall for longer than a client would try RDMA.
export WEIR_CONNECT_TIMEOUT=30s
exec "$WEIR_ROOT/props/differential/compare" --rdma --cases ./cases --preload libweir-preload.so "$@"
