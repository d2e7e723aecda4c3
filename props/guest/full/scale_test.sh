#!/usr/bin/env bash
# Connections that were never busy stay small, however many there are.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for tools/vm}/props/guest/programs.sh" "$@"
cp "$WEIR_ROOT/bazel-bin/tools/bench/scale/preload/crowd" .

begin "200 connections, and one of them through epoll"
"${run[@]}" ./crowd "$host" 200 1 >report
cat report
jq -e '(.steps | all(.registered_kib > 0 and .registered_kib <= 64 and .descriptors == 1)) and
  (.steps[-1] | .connections == 200 and .resident_kib <= 128)' report >/dev/null || fail "they cost too much"
went_by_rdma 0
