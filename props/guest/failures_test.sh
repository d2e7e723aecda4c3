#!/usr/bin/env bash
# When something is wrong, weir cat ends soon, with one line and a non-zero status.
# shellcheck source=props/guest/checks.sh
source "$WEIR_ROOT/props/guest/checks.sh"

# ends_badly PID CAUSE [SECONDS], of a weir cat that writes its errors to `errors`.
ends_badly() {
  local status=0
  eventually "${3-60}" has_ended "$1"
  wait "$1" || status=$?
  ((status == 1)) || fail "the status is $status, with: $(<errors)"
  complained errors "$2"
}

# refuses CAUSE COMMAND...
refuses() {
  "${@:2}" </dev/null 2>errors &
  ends_badly $! "$1"
}

# killed_peer weir|rsockets PEER_ROLE PEER_INPUT OUR_INPUT
killed_peer() {
  local ours peer
  begin "$1 is killed: it came to $2, and reads $3 while we read $4"
  rm -f heard
  start_ours() { cat_with weir "$1" 192.0.2.1 <"$2" 2>errors >/dev/null & }
  start_peer() { cat_with "$1" "$2" 192.0.2.1 <"$3" > >(head -c 1 >heard && cat >/dev/null) & }
  if [[ $2 == listen ]]; then
    start_peer "$@" && peer=$! && await_listener && start_ours connect "$4" && ours=$!
  else
    start_ours listen "$4" && ours=$! && await_listener && start_peer "$@" && peer=$!
  fi
  [[ $4 != idle ]] || printf x >idle
  eventually 30 test -s heard
  disown "$peer"
  kill -KILL "$peer"
  ends_badly "$ours" incomplete 10
}

# Inputs that stay open and say nothing.
mkfifo idle silent
exec 3<>idle 4<>silent

killed_peer weir listen /dev/zero /dev/zero
killed_peer weir connect silent idle
killed_peer weir listen /dev/null idle
killed_peer rsockets connect /dev/zero /dev/zero
killed_peer rsockets listen silent idle

begin "a full disk ends both ends with an error"
cat_with weir listen 192.0.2.1 </dev/null >/dev/full 2>full_errors &
receiver=$!
await_listener
cat_with weir connect 192.0.2.1 </dev/zero 2>errors &
ends_badly $! incomplete
mv full_errors errors
ends_badly $receiver "No space left"

begin "an input that cannot be read is no clean end for the peer"
cat_with weir listen 192.0.2.1 </dev/null 2>errors &
receiver=$!
await_listener
if (cat_with weir connect 192.0.2.1 0>write_only 2>/dev/null); then fail "the sender succeeded"; fi
ends_badly $receiver ""

begin "nobody listens"
refuses "connection refused" weir cat "192.0.2.1:$port"
refuses "connection refused" weir bench --backend verbs "[2001:db8::1]:$port"

begin "addresses that RDMA does not reach"
ip link add plain type dummy
ip address add 198.51.100.1/24 dev plain
ip link set plain up
refuses "no RDMA route" weir cat "198.51.100.1:$port"
refuses "no RDMA device has that address" weir cat --listen "198.51.100.1:$port"

begin "the port is taken"
cat_with weir listen 192.0.2.1 </dev/null >received &
listener=$!
taken=192.0.2.1:$port
await_listener
refuses "in use" weir cat --listen "$taken"

begin "a low locked-memory limit"
# Root's capability would lift the limit.
refuses "locked-memory limit" prlimit --memlock=65536 setpriv --bounding-set=-ipc_lock --inh-caps=-ipc_lock \
  weir cat "$taken" --sndbuf 1M --rcvbuf 1M

begin "the listener is none the worse"
echo hello | weir cat "$taken"
wait $listener
[[ $(<received) == hello ]] || fail "it received '$(<received)'"

begin "no device"
rdma link delete rxe0
refuses "no RDMA device found" weir cat "192.0.2.1:$port"
