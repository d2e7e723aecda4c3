#!/usr/bin/env bash
# Streams on an RDMA bypass survive 30 s in which the link loses everything, also if the sender closes
# or exits meanwhile. With SO_KEEPALIVE, an idle connection notices the outage.
# shellcheck source=props/guest/ends.sh
source "${WEIR_ROOT:?this is a job for tools/vm}/props/guest/ends.sh"
# shellcheck source=props/guest/packet-loss.sh
source "$WEIR_ROOT/props/guest/packet-loss.sh"
lose_packets 0

# feed FILE: a little at a time until that appears, and then 20 KB more.
feed() {
  local line=0
  until [[ -e $top/$1 ]]; do
    printf '%0999d\n' $((line++))
    sleep 0.1
  done
  head -c 20000 "$data"
}

# streams UNTIL STEP...
streams() {
  serve accept=1 read=0
  end connect=1 pour "${@:2}" < <(feed "$1" | tee sent) &
  eventually 240 has_bypass
  touch "$top/ready.$port"
  wait_for "$server"
  [[ -e $top/mended ]] || fail "it ended during the outage"
  same_bytes sent received
  touch over
  wait_for $!
  grep -E "with $host:$port has closed: sent [1-9][0-9]{4,} .* by rdma" "$WEIR_LOG"
}

goes_on() { streams recovered; }
closes() { streams cut close await=over; }
exits() { streams cut; }

# idles FLAGS...: of two clients, the one with keep-alives fails.
idles() {
  local kind
  for kind in '' ,keepalive,keepidle=1,keepintvl=1,keepcnt=5; do
    port=$((port + 50))
    weir run "$@" -- socat -U "TCP-LISTEN:$port" SYSTEM:'echo hello; exec sleep 600' &
    await_server
    weir run "$@" -- socat -u "TCP:$host:$port$kind" "CREATE:$port" 2>errors &
    eventually 240 test -s "$port"
    : "${unaware:=$!}"
  done
  sleep 2
  ! has_ended $! || fail "a probe ended a good connection: $(<errors)"
  touch "$top/ready.$port"
  appears "$top/mended"
  has_ended $! || fail "it did not notice"
  grep -q 'timed out' errors || fail "$(<errors)"
  ! has_ended "$unaware" || fail "a connection without keep-alives ended"
}

begin "five connections"
faces=(bypass)
start goes_on
start closes
start exits
start idles --bypass eager
start idles --require-rdma
all_are_ready() { set -- ready.* && (($# == 5)); }
(eventually 400 all_are_ready) || fail "$(tail ./*/log)"

begin "the link loses everything"
lose_packets 100
touch cut
sleep 30
touch mended
lose_packets 0
begin "it is back"
sleep 3
touch recovered
finish
((failures == 0)) || fail "$failures cases"
