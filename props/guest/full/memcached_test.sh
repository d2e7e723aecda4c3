#!/usr/bin/env bash
# memcached: one thread accepts and four serve, after it has dropped root.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for tools/vm}/props/guest/programs.sh" "$@"
needs memcached nc

# Stores a value of its own, and reads it back.
client() {
  random_file "value$1" 300000
  { printf 'set key%d 0 0 300000\r\n' "$1" && cat "value$1" && printf '\r\nget key%d\r\nquit\r\n' "$1"; } |
    "${run[@]}" nc "$host" "$port" >"reply$1"
  { printf 'STORED\r\nVALUE key%d 0 300000\r\n' "$1" && cat "value$1" && printf '\r\nEND\r\n'; } >"wanted$1"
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
for each in "${clients[@]}"; do wait "$each"; done
went_by_rdma 4800000

echo "        1000 pipelined increments"
{ printf 'set n 0 0 1\r\n0\r\n' && printf 'incr n 1\r\n%.0s' {1..1000} && printf 'quit\r\n'; } |
  "${run[@]}" nc "$host" "$port" | tr -d '\r' >counted
same_bytes <(echo STORED && seq 1000) counted
kill "$server"
wait "$server"
went_by_rdma 0
