#!/usr/bin/env bash
# With SO_KEEPALIVE, an idle connection notices that its peer can no longer be reached.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for tools/vm}/props/guest/programs.sh" "$@"
# shellcheck source=props/guest/packet-loss.sh
source "$WEIR_ROOT/props/guest/packet-loss.sh"

begin "two idle clients, one with keep-alives, and then the cable is cut"
lose_packets 0
"${run[@]}" socat -U "TCP-LISTEN:$port,fork" SYSTEM:'echo hello; exec sleep 600' &
await_server
"${run[@]}" socat -u "TCP:$host:$port" CREATE:unaware &
unaware=$!
"${run[@]}" socat -u "TCP:$host:$port,keepalive,keepidle=1" CREATE:probing 2>errors &
probing=$!
eventually 60 test -s unaware -a -s probing
sleep 2
! has_ended "$probing" || fail "a probe ended a good connection: $(<errors)"
lose_packets 100
eventually 60 has_ended "$probing"
grep -q 'timed out' errors || fail "$(<errors)"
! has_ended "$unaware" || fail "a connection without keep-alives ended"
