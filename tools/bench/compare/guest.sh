#!/usr/bin/env bash
# The guest's half of `tools/compare guest` and `rstream`. Its arguments are the driver's.
set -euo pipefail

# Copies start faster than the host's files do.
cd "$(mktemp -d)"
built=$WEIR_ROOT/bazel-bin/tools
cp "$built/bench/compare/compare" .
if [[ $1 == rstream ]]; then
  cp "$built/cli/weir" .
else
  cp "$built"/{bench/contenders/posix,preload/libweir-preload.so} .
  cp -L "$WEIR_CACHE"/servers/usr/bin/redis-{server,cli,benchmark} .
  export WEIR_KEY_FILE=$PWD/key
  (umask 077 && head -c 32 /dev/urandom >"$WEIR_KEY_FILE")
fi

# An emulated machine can stall for longer than one attempt to open a bypass may take.
export PATH=$PWD:$PATH WEIR_CONNECT_TIMEOUT=30s
# QEMU emulates `rep movsb` a byte at a time, which would make every contender's copies seven times
# slower than the rest of its code.
export GLIBC_TUNABLES=glibc.cpu.x86_rep_movsb_threshold=$((1 << 30))
exec compare "$@" --address 192.0.2.1 --programs "$PWD" --weir-preload "$PWD/libweir-preload.so"
