#!/usr/bin/env bash
# Usage: props/guest/run-jobs props/soak/soak.sh [-- SECONDS [FAULT]]
#        tools/vm --seconds 1500 props/soak/soak.sh [SECONDS [FAULT]]
#
# Four programs under the preload dial each other for SECONDS (default 1200), and check every byte:
# in shared memory in the first form, and on RDMA in the second. All of them fork, one keeps replacing
# its worker, and one is killed at random and started again. Now and then all comes to rest, and the
# other two must then hold no more than at the start.
#
# FAULT makes the program itself misbehave, to show that the job notices: byte, loss, hang, descriptor,
# connection or memory. SEED repeats the choices of a run, though not its timing.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for run-jobs}/props/guest/programs.sh" weir

seconds=${1:-1200} fault=${2-}
seed=${SEED:-$RANDOM}
patience=${PATIENCE:-90}
round_seconds=$((seconds >= 600 ? 60 : (seconds + 3) / 4))
# What may be kept for reuse: descriptions of sockets, thread stacks, and Weir's pool of pages.
heap_slack_kib=256 resident_slack_kib=4096
# The preload keeps an eventfd for each thread that has slept in poll() at one time. There are up to
# 10 dialers, and the two nodes hold 4 of them and serve all.
event_slack=24

fail() {
  echo "FAILED after $SECONDS s, with seed $seed: $*" >&2
  exit 1
}

[[ $seconds =~ ^[1-9][0-9]*$ && $fault =~ ^(|byte|loss|hang|descriptor|connection|memory)$ ]] ||
  fail "give a number of seconds, and perhaps byte, loss, hang, descriptor, connection or memory"
cp "$WEIR_ROOT/bazel-bin/props/soak/node" .

RANDOM=$seed
pids=() kills=0

start() {
  local node_seed=$RANDOM$((RANDOM % 1000))
  # What is in a thread's cache of freed blocks would count as in use, and they fill slowly.
  GLIBC_TUNABLES=glibc.malloc.tcache_count=0 weir run --bypass eager -- \
    ./node "$1" "$host" "$node_seed" "$patience" "$fault" &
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

check_steady_nodes() {
  [[ ! -e failed ]] || fail "a node has failed"
  local node
  for node in 0 1 2; do [[ -d /proc/${pids[node]}/fd ]] || fail "node $node ended"; done
}

# await WHAT COMMAND...
await() {
  local deadline=$((SECONDS + patience))
  until check_steady_nodes && "${@:2}"; do
    ((SECONDS < deadline)) || fail "$1: $(holdings), and at the start ${first_holdings-}"
    sleep 0.5
  done
}

status_total() {
  awk -v name="$1:" '$1 == name { sum += $2 } END { print sum }' /proc/{"${pids[0]}","${pids[1]}"}/status
}
descriptors() { find /proc/{"${pids[0]}","${pids[1]}"}/fd -type l "$@" 2>/dev/null | wc -l; }
rdma_objects() { [[ $transport == shm ]] || rdma resource show | grep -oE '(pd|cq|qp|cm_id|mr) [0-9]+' | xargs; }
mappings() { cat /proc/{"${pids[0]}","${pids[1]}"}/maps | grep -cE 'memfd|infiniband'; }
holdings() {
  echo "descriptors $(descriptors ! -lname '*eventfd*' ! -lname '*infiniband*') threads $(status_total Threads)" \
    "pinned $(status_total VmPin) mappings $(mappings) $(rdma_objects)"
}

both_listen() { [[ -e totals.0 && -e totals.1 ]]; }
has_no_connection() { [[ -z $(ss -Htn state connected exclude time-wait) ]]; }
holds_no_more() { [[ $(holdings) == "$first_holdings" ]]; }

churn() {
  local until=$((SECONDS + round_seconds))
  touch go
  while ((SECONDS < until)); do
    start 3
    sleep "$((2 + RANDOM % 5)).$((RANDOM % 10))"
    check_steady_nodes
    kill_node 3
  done
  rm go
}

rest() {
  await "connections remain" has_no_connection
  await "something leaks" holds_no_more
  sleep 2 # For the totals to be written.

  local completed broken bytes forks reloads heap other_heap resident events
  read -r completed broken bytes forks reloads heap <totals.0
  read -r _ _ _ _ _ other_heap <totals.1
  heap=$((heap + other_heap)) resident=$(status_total RssAnon) events=$(descriptors -lname '*eventfd*')
  printf '%5d s: %d connections, %d broken, %d kills, %d forks, %d reloads;' \
    "$SECONDS" "$completed" "$broken" "$kills" "$forks" "$reloads"
  echo " heap $heap KiB, resident $resident KiB, $events eventfds"
  # librdmacm never closes a device that it has used, which leaves two descriptors in each node.
  (($(descriptors -lname '*infiniband*') <= 4)) || fail "RDMA descriptors leak"
  ((events <= ${first_events:=$events} + event_slack)) || fail "eventfds leak"
  ((heap <= ${first_heap:=$heap} + heap_slack_kib)) || fail "the heap grows"
  ((resident <= ${first_resident:=$resident} + resident_slack_kib)) || fail "resident memory grows"
  ((completed > ${completed_before:-0})) || fail "no connection was completed"
  went_by_bypass $((bytes - ${bytes_before:-0})) 25
  completed_before=$completed bytes_before=$bytes
}

start 0 && start 1 && start 2
await "the nodes do not listen" both_listen
sleep 1
first_holdings=$(holdings)
SECONDS=0
for ((rounds = 0; SECONDS < seconds || rounds < 2; ++rounds)); do
  churn
  rest
done
read -r _ broken _ forks reloads _ <totals.0
((broken > 0 && forks > 0 && reloads > 0)) || fail "it lacked a broken connection, a fork or a reload"
echo "At the start, and at each of $rounds rests: $first_holdings"
