#!/usr/bin/env bash
# The guest's half of `tools/compare guest`. Its arguments are the driver's.
set -euo pipefail

# Copies start faster than the host's files do.
cd "$(mktemp -d)"
cp "$WEIR_ROOT"/bazel-bin/tools/{comparison/compare,comparison/contenders/posix,preload/libweir-preload.so} .
cp -L "$WEIR_CACHE"/servers/usr/bin/redis-{server,cli,benchmark} .

# An emulated machine can stall for longer than a client would try RDMA.
export PATH=$PWD:$PATH WEIR_CONNECT_TIMEOUT=30s
exec compare "$@" --address 192.0.2.1 --programs "$PWD" --weir-preload "$PWD/libweir-preload.so"
