#!/usr/bin/env bash
# Connections that were never busy stay small, however many there are.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for tools/vm}/props/guest/programs.sh" "$@"
cp "$WEIR_ROOT/bazel-bin/tools/bench/scale/preload/crowd" .

# cost FILTER FLAGS...
cost() {
  weir run "${@:2}" -- ./crowd "$host" 200 1 >report
  cat report
  jq -e ".steps | all(.descriptors == 1) and .[-1].connections == 200 and $1" report >/dev/null ||
    fail "they cost too much"
}

begin "200 connections, and one of them through epoll"
cost 'all(.registered_kib == 0) and .[-1].resident_kib <= 4'

begin "the same in direct mode"
cost 'all(.registered_kib > 0 and .registered_kib <= 64) and .[-1].resident_kib <= 128' --require-rdma
