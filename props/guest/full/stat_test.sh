#!/usr/bin/env bash
# weir stat names the path of each connection: RDMA, relayed, or TCP and why.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for tools/vm}/props/guest/programs.sh" "$@"
needs socat

# Connects, says five bytes and stays. The arguments start the program.
client() { "$@" socat -u SYSTEM:'printf hello; exec sleep 600' "TCP:$host:$port" & }

# has END PATH [CONDITION]: a connection on that path has the port at that end.
has() {
  stat_shows "any(.connections[]; (.$1 | endswith(\":$port\")) and .path == \"$2\" and ${3:-true})"
}

begin "RDMA"
weir run -- socat -u "TCP-LISTEN:$port" /dev/null &
await_server
stat_shows '.listeners[0].path == "rdma+tcp"' || fail "$(weir stat)"
client weir run --
eventually 30 has local rdma '.bytes_received == 5'
has peer rdma '.bytes_sent == 5 and .credits > 0' || fail "$(weir stat)"
went_by_rdma 0

begin "the C++ API"
weir cat --listen "$host:$port" </dev/null >/dev/null &
eventually 30 stat_shows 'any(.listeners[]; .program == "weir" and .path == "rdma")'
client weir run --
eventually 30 has local rdma '.program == "weir" and .bytes_received == 5'
went_by_rdma 0

begin "relayed to a forked child"
weir run -- socat -u "TCP-LISTEN:$port,fork" /dev/null &
await_server
client weir run --
eventually 30 has local relayed
went_by_rdma 0

begin "TCP, as the server is without Weir"
socat -u "TCP-LISTEN:$port" /dev/null &
eventually 60 has_tcp_listener
client weir run --
eventually 30 has peer tcp '.reason != null'
went_by_tcp

weir stat

begin "another user sees none of it"
setpriv --reuid nobody --regid nogroup --clear-groups weir stat --json >listing
jq -e '.connections + .listeners == []' listing >/dev/null || fail "$(<listing)"

begin "nothing is left of killed programs"
mapfile -t programs < <(weir stat --json | jq '.connections + .listeners | map(.pid) | unique[]')
kill -KILL "${programs[@]}"
has_no_segment() { [[ $(wc -l </proc/sysvipc/shm) == 1 ]]; }
eventually 30 has_no_segment
stat_shows '.connections + .listeners == []' || fail "$(weir stat)"
