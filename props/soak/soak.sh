#!/usr/bin/env bash
# Usage: tools/vm --seconds 1500 props/soak/soak.sh [SECONDS [FAULT]]
#
# Four processes under the preload dial each other for SECONDS (default 1200), and check every byte.
# Two of them are killed at random and started again. Now and then all comes to rest, and the other
# two must then hold no more than at the first rest.
#
# FAULT makes the program itself misbehave, to show that the job notices: byte, hang, descriptor,
# connection or memory. SEED repeats the choices of a run, though not its timing.
set -euo pipefail

seconds=${1:-1200} fault=${2-}
seed=${SEED:-$RANDOM}
patience=${PATIENCE:-90}
round_seconds=$((seconds >= 600 ? 60 : (seconds + 3) / 4))
# What may be kept for reuse: descriptions of sockets, thread stacks, and Weir's pool of pages.
heap_slack_kib=256 resident_slack_kib=4096
# The preload keeps an eventfd for each thread that has slept in poll() at one time. There are 16
# dialers, and the two nodes hold 8 of them and serve all.
event_slack=24

fail() {
  echo "FAILED after $SECONDS s, with seed $seed: $*" >&2
  exit 1
}

[[ $seconds =~ ^[1-9][0-9]*$ && $fault =~ ^(|byte|hang|descriptor|connection|memory)$ ]] ||
  fail "give a number of seconds, and perhaps byte, hang, descriptor, connection or memory"
cd "$(mktemp -d)"
cp "${WEIR_ROOT:?this is a job for tools/vm}"/bazel-bin/{props/soak/node,tools/preload/libweir-preload.so} .

RANDOM=$seed
pids=() kills=0
trap 'kill -KILL "${pids[@]}" 2>/dev/null || true' EXIT

start() {
  local node_seed=$RANDOM$((RANDOM % 1000))
  # What is in a thread's cache of freed blocks would count as in use, and they fill slowly.
  GLIBC_TUNABLES=glibc.malloc.tcache_count=0 \
    LD_PRELOAD=$PWD/libweir-preload.so WEIR_REQUIRE_RDMA=1 WEIR_CONNECT_TIMEOUT=${patience}s \
    ./node "$1" "$node_seed" "$patience" "$fault" &
  pids[$1]=$!
}

kill_node() {
  local status=0
  kill -KILL "${pids[$1]}" || true
  wait "${pids[$1]}" 2>/dev/null || status=$?
  ((status == 137)) || fail "node $1 had ended by itself, with status $status"
  unset "pids[$1]"
  kills=$((kills + 1))
}

check_steady_nodes() { [[ -d /proc/${pids[0]}/fd && -d /proc/${pids[1]}/fd ]] || fail "node 0 or 1 ended"; }

# await WHAT COMMAND...
await() {
  local deadline=$((SECONDS + patience))
  until check_steady_nodes && "${@:2}"; do
    ((SECONDS < deadline)) || fail "$1: $(holdings), and at the first rest ${first_holdings-}"
    sleep 0.5
  done
}

status_total() {
  awk -v name="$1:" '$1 == name { sum += $2 } END { print sum }' /proc/{"${pids[0]}","${pids[1]}"}/status
}
descriptors() { find /proc/{"${pids[0]}","${pids[1]}"}/fd -type l "$@" 2>/dev/null | wc -l; }
rdma_objects() { rdma resource show | cut -d' ' -f3- | xargs; }
holdings() {
  echo "descriptors $(descriptors ! -lname '*eventfd*') threads $(status_total Threads)" \
    "pinned $(status_total VmPin) $(rdma_objects)"
}

both_listen() { [[ -e totals.0 && -e totals.1 ]]; }
queue_pairs() { rdma_objects | grep -o 'qp [0-9]*'; }
has_no_connection() { [[ $(queue_pairs) == "$idle_queue_pairs" ]]; }
holds_no_more() { [[ $(holdings) == "$first_holdings" ]]; }

churn() {
  local until=$((SECONDS + round_seconds)) victim
  touch go
  start 2 && start 3
  while ((SECONDS < until)); do
    sleep "$((1 + RANDOM % 4)).$((RANDOM % 10))"
    check_steady_nodes
    victim=$((2 + RANDOM % 2))
    kill_node $victim && start $victim
  done
  kill_node 2 && kill_node 3
  rm go
}

rest() {
  await "queue pairs remain" has_no_connection
  sleep 2 # For the totals to be written.
  : "${first_holdings:=$(holdings)}"
  await "something leaks" holds_no_more

  read -r completed broken bytes heap < <(awk '{ for (i = 1; i <= NF; ++i) sum[i] += $i }
    END { printf "%d %d %.0f %d\n", sum[1], sum[2], sum[3], sum[4] }' totals.[01])
  resident=$(status_total RssAnon) events=$(descriptors -lname '*eventfd*')
  printf '%5d s: %6d connections, %4d broken, %5d MiB, %3d kills; heap %d KiB, resident %d KiB, %d eventfds\n' \
    "$SECONDS" "$completed" "$broken" $((bytes >> 20)) "$kills" "$heap" "$resident" "$events"
  ((events <= ${first_events:=$events} + event_slack)) || fail "eventfds leak"
  ((heap <= ${first_heap:=$heap} + heap_slack_kib)) || fail "the heap grows"
  ((resident <= ${first_resident:=$resident} + resident_slack_kib)) || fail "resident memory grows"
  ((completed > ${completed_before:-0})) || fail "no connection was completed"
  completed_before=$completed
}

idle_queue_pairs=$(queue_pairs)
start 0 && start 1
await "the nodes do not listen" both_listen
SECONDS=0
for ((rounds = 0; SECONDS < seconds || rounds < 2; ++rounds)); do
  churn
  rest
done
((broken > 0)) || fail "no kill broke a connection"
[[ $(awk '$1 == "Tcp:" { opens = $7 } END { print opens }' /proc/net/snmp) == 0 ]] || fail "TCP carried some"
echo "At each of $rounds rests: $first_holdings"
