#!/usr/bin/env bash
# Redis: a large value, many clients, and a save by a forked child while connections stay open.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for tools/vm}/props/guest/programs.sh" "$@"
needs redis-server redis-cli redis-benchmark redis-check-rdb

redis() { "${run[@]}" redis-cli -h "$host" -p "$port" "$@"; }

begin "a value of 2 MB"
"${run[@]}" redis-server --port "$port" --protected-mode no --save '' --loglevel warning >log &
server=$!
await_server
random_file value 2000000
expect OK redis -x SET large <value
redis --raw GET large | head -c -1 >returned
same_bytes value returned
went_by_rdma 4000000

echo "        20 clients increment one counter"
"${run[@]}" redis-benchmark -h "$host" -p "$port" -c 20 -n 2000 -q INCR counter >/dev/null
expect 2000 redis GET counter
went_by_rdma 0

echo "        BGSAVE, with a client blocked throughout"
redis BLPOP queue 0 >popped &
waiter=$!
info_has() { [[ $(redis INFO) == *"$1"* ]]; }
eventually 60 info_has blocked_clients:1
expect 'Background saving started' redis BGSAVE
eventually 60 info_has rdb_bgsave_in_progress:0
info_has rdb_last_bgsave_status:ok || fail "the save failed: $(<log)"
[[ $(redis-check-rdb dump.rdb) == *'2 keys read'* ]] || fail "the dump is damaged"
stat_shows '.connections | length == 2 and all(.path == "rdma")' || fail "$(weir stat)"
expect 1 redis RPUSH queue survived
wait "$waiter"
expect $'queue\nsurvived' cat popped
redis SHUTDOWN NOSAVE
wait "$server"
went_by_rdma 0
