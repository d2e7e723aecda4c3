#!/usr/bin/env bash
# HAProxy: two threads that copy or splice between connections, with a listener on each.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for run-jobs}/props/guest/programs.sh" "$@"
needs haproxy socat
favour_the_bypass

# socat -d reports a reset, and HAProxy's log tells which hop cut a stream.
begin "an echo server"
backend=$port
"${run[@]}" socat -d -t 60 "TCP-LISTEN:$backend,fork" EXEC:cat &
await_server
random_file sent 3000000

# proxy [OPTIONS]
proxy() {
  cat >haproxy.cfg <<CONF
global
  nbthread 2
  maxconn 100
  log fd@3 format raw local0
listen proxy
  log global
  log-format "%U bytes up, %B down, ending %ts"
  bind $host:$port shards by-thread
  ${1-}
  timeout connect 60s
  timeout client 60s
  timeout server 60s
  server echo $host:$backend
CONF
  "${run[@]}" haproxy -D -f haproxy.cfg 3>>"$WEIR_LOG"
  await_server
  local clients=()
  # No half-close: HAProxy 2.6 drops what it has yet to read before one if its own sends block. It
  # does on the kernel's TCP too, given small send buffers.
  for i in 1 2 3 4; do
    "${run[@]}" socat -d -t 60 - "TCP:$host:$port,shut-none,readbytes=3000000" <sent >"echo$i" &
    clients+=($!)
  done
  wait_for "${clients[@]}"
  for i in 1 2 3 4; do same_bytes sent "echo$i"; done
}

begin "four streams through the proxy"
proxy
went_by_bypass 48000000

begin "the same with splicing, which needs the kernel's TCP"
hurry_tcp
proxy $'option splice-request\n  option splice-response'
measure_share 48000000
