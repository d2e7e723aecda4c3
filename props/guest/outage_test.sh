#!/usr/bin/env bash
# An outage that ends a connection with the usual time-out spares one with a longer one.
# shellcheck source=props/guest/checks.sh
source "$WEIR_ROOT/props/guest/checks.sh"
# shellcheck source=props/guest/packet-loss.sh
source "$WEIR_ROOT/props/guest/packet-loss.sh"

# open_stream NAME [FLAGS]: what is written to NAME.in arrives in NAME.out. $! is then the sender.
open_stream() {
  begin "a stream with the $1 time-out"
  mkfifo "$1.in"
  cat_with weir listen 192.0.2.1 </dev/null >"$1.out" &
  await_listener
  { echo before && cat "$1.in"; } | weir cat "192.0.2.1:$port" "${@:2}" 2>"$1.errors" &
  eventually 60 test -s "$1.out"
}

lose_packets 0
open_stream longer --ack-timeout 4s
patient=$!
open_stream usual
hasty=$!

begin "the link is down until the usual time-out has run out"
lose_packets 100
echo during >longer.in
sleep 1
echo during >usual.in
eventually 60 has_ended $hasty
complained usual.errors ""
lose_packets 0

wait $patient || fail "the longer time-out ran out too: $(<longer.errors)"
eventually 60 grep -q during longer.out
