#!/usr/bin/env bash
# memcached: one thread accepts and four serve, after it has dropped root.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for run-jobs}/props/guest/programs.sh" "$@"
needs memcached nc /usr/bin/python3
favour_the_bypass

# Stores a value of its own, and reads it back.
client() {
  random_file "value$1" 900000
  { printf 'set key%d 0 0 900000\r\n' "$1" && cat "value$1" && printf '\r\nget key%d\r\nquit\r\n' "$1"; } |
    "${run[@]}" nc "$host" "$port" >"reply$1"
  { printf 'STORED\r\nVALUE key%d 0 900000\r\n' "$1" && cat "value$1" && printf '\r\nEND\r\n'; } >"wanted$1"
  same_bytes "wanted$1" "reply$1"
}

begin "eight clients at once"
"${run[@]}" memcached --user nobody --listen "$host" --port "$port" --threads 4 &
server=$!
await_server
clients=()
for i in {1..8}; do
  client "$i" &
  clients+=($!)
done
wait_for "${clients[@]}"
went_by_bypass 14400000

echo "        1000 pipelined increments"
{ printf 'set n 0 0 1\r\n0\r\n' && printf 'incr n 1\r\n%.0s' {1..1000} && printf 'quit\r\n'; } |
  "${run[@]}" nc "$host" "$port" | tr -d '\r' >counted
same_bytes <(echo STORED && seq 1000) counted
kill "$server"
wait "$server"
count_traffic

use_default_settings
begin "sustained load, with default settings: four clients get 16 values at a time"
"${run[@]}" memcached --user nobody --listen "$host" --port "$port" --threads 4 &
await_server
bytes=$("${run[@]}" /usr/bin/python3 - "$host" "$port" "$load_seconds" <<'PYTHON'
import os, socket, sys, time

clients = []
for key in b"a", b"b", b"c", b"d":
    client, value = socket.create_connection(sys.argv[1:3]), os.urandom(1000)
    client.sendall(b"set %s 0 0 1000\r\n%s\r\n" % (key, value))
    assert client.recv(8, socket.MSG_WAITALL) == b"STORED\r\n"
    reply = b"VALUE %s 0 1000\r\n%s\r\n" % (key, value) * 16 + b"END\r\n"
    clients.append((client, b"get" + (b" " + key) * 16 + b"\r\n", reply))

total, end = 0, time.monotonic() + int(sys.argv[3])
while time.monotonic() < end or total < 100e6:
    for client, request, reply in clients:
        client.sendall(request)
    for client, request, reply in clients:
        assert client.recv(len(reply), socket.MSG_WAITALL) == reply
        total += len(request) + len(reply)
print(total)
PYTHON
)
went_by_bypass "$bytes" 90
