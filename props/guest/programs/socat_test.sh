#!/usr/bin/env bash
# socat: a plain transfer, a child for each client, and a program executed on the connection.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for run-jobs}/props/guest/programs.sh" "$@"
needs socat
favour_the_bypass

random_file sent 3000000
ask() { "${run[@]}" socat -t 60 - "TCP:$host:$port" <sent >"$1"; }

begin "one transfer"
"${run[@]}" socat -u "TCP-LISTEN:$port" CREATE:received &
await_server
"${run[@]}" socat -u OPEN:sent "TCP:$host:$port"
wait $!
same_bytes sent received
went_by_bypass 3000000

begin "fork: three clients at once, echoed"
"${run[@]}" socat -t 60 "TCP-LISTEN:$port,fork" EXEC:cat &
server=$!
await_server
clients=()
for i in 1 2 3; do
  ask "echo$i" &
  clients+=($!)
done
wait_for "${clients[@]}"
for i in 1 2 3; do same_bytes sent "echo$i"; done
kill "$server"
went_by_bypass 18000000

begin "fork and exec: sha256sum has the connection as its standard streams"
hurry_tcp
"${run[@]}" socat "TCP-LISTEN:$port,fork" EXEC:sha256sum,nofork &
server=$!
await_server
for i in 1 2; do
  ask sum
  same_bytes <(sha256sum <sent) sum
done
kill "$server"
went_by_tcp 6000000
