#!/usr/bin/env bash
# Redis: a large value, many clients, and a save by a forked child while connections stay open.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for run-jobs}/props/guest/programs.sh" "$@"
needs redis-server redis-cli redis-benchmark redis-check-rdb
favour_the_bypass

redis() { "${run[@]}" redis-cli -h "$host" -p "$port" "$@"; }

begin "a value of 5 MB"
"${run[@]}" redis-server --port "$port" --protected-mode no --save '' --loglevel warning >log &
server=$!
await_server
random_file value 5000000
# One call that blocks stays on the path that it began on, so the first go by TCP.
hurry_tcp
expect "$(printf 'OK\n%.0s' {1..12})" redis -r 12 -i $((load_seconds / 10)).3 -x SET large <value
redis --raw GET large | head -c -1 >returned
same_bytes value returned
went_by_bypass 65000000

echo "        20 clients increment one counter"
"${run[@]}" redis-benchmark -h "$host" -p "$port" -c 20 -n 2000 -q INCR counter >/dev/null
expect 2000 redis GET counter

echo "        BGSAVE, with a client blocked throughout"
# This client keeps a bypass open across the fork.
"${run[@]}" redis-cli -h "$host" -p "$port" -r -1 -i 0.1 GET counter >/dev/null &
load=$!
eventually 60 is_on "$transport" ".pid == $load"
redis BLPOP queue 0 >popped &
waiter=$!
info_has() { [[ $(redis INFO) == *"$1"* ]]; }
eventually 60 info_has blocked_clients:1
expect 'Background saving started' redis BGSAVE
eventually 60 info_has rdb_bgsave_in_progress:0
info_has rdb_last_bgsave_status:ok || fail "the save failed: $(<log)"
[[ $(redis-check-rdb dump.rdb) == *'2 keys read'* ]] || fail "the dump is damaged"
is_on "$transport" ".pid == $load" || fail "the save ended a bypass: $(weir stat)"
kill "$load"
expect 1 redis RPUSH queue survived
wait "$waiter"
expect $'queue\nsurvived' cat popped
redis SHUTDOWN NOSAVE
wait "$server"
count_traffic

use_default_settings
begin "sustained load, with default settings: four clients set and get values of 1,000 bytes"
"${run[@]}" redis-server --port "$port" --protected-mode no --save '' --loglevel warning >log &
await_server
"${run[@]}" redis-benchmark -h "$host" -p "$port" -c 4 -n "$load_requests" -d 1000 -t set,get --csv
went_by_bypass "$(redis INFO stats | awk -F: '/^total_net_(in|out)put/ { n += $2 } END { print n }')" 90
