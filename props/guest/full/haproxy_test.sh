#!/usr/bin/env bash
# HAProxy: two threads that splice between connections, with a listener on each.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for tools/vm}/props/guest/programs.sh" "$@"
needs haproxy socat

begin "four streams through the proxy to an echo server"
# socat -d reports a reset, and HAProxy's log tells which hop cut a stream.
backend=$port
"${run[@]}" socat -d -t 60 "TCP-LISTEN:$backend,fork" EXEC:cat &
await_server
port=$((port + 1))
cat >haproxy.cfg <<CONF
global
  nbthread 2
  maxconn 100
  log fd@3 format raw local0
listen proxy
  log global
  log-format "        %U bytes up, %B down, ending %ts"
  bind $host:$port shards by-thread
  option splice-request
  option splice-response
  timeout connect 60s
  timeout client 60s
  timeout server 60s
  server echo $host:$backend
CONF
"${run[@]}" haproxy -D -f haproxy.cfg 3>&2
await_server
random_file sent 2000000
clients=()
# No half-close: HAProxy 2.6 drops what it has yet to read before one if its own sends block. It does
# on the kernel's TCP too, given small send buffers.
for i in 1 2 3 4; do
  "${run[@]}" socat -d -t 60 - "TCP:$host:$port,shut-none,readbytes=2000000" <sent >"echo$i" &
  clients+=($!)
done
for each in "${clients[@]}"; do wait "$each"; done
for i in 1 2 3 4; do same_bytes sent "echo$i"; done
went_by_rdma 32000000
