#!/usr/bin/env bash
# weir stat names the path of each connection, and why a busy one is still on TCP.
# shellcheck source=props/guest/streams.sh
source "${WEIR_ROOT:?this is a job for tools/vm}/props/guest/streams.sh"

# stays_on_tcp PATTERN: one end of the stream gives that reason, and TCP carries all of it.
stays_on_tcp() {
  eventually 60 stat_shows "any(.connections[]; (.local + .peer | contains(\":$port\")) and
    .path == \"tcp\" and (.reason // \"\" | test(\"$1\"; \"i\")))"
  weir stat | grep ":$port .*("
  end_stream "$port"
  went_by_tcp "$(wc -c <"$port.sent")"
  ((ends == 0)) || fail "a bypass opened"
}

# between READER_SETTING WRITER_SETTING
between() {
  start_reader env "$1" "${run[@]}"
  start_writer env "$2" "${run[@]}"
}

begin "RDMA"
start_stream
is_on rdma || fail "$(weir stat)"
stat_shows '.listeners | all(.path == "tcp")' || fail "$(weir stat)"
weir stat

echo "        another user sees none of it"
"${nobody[@]}" weir stat --json >listing
jq -e '.connections + .listeners == []' listing >/dev/null || fail "$(<listing)"
end_stream "$port"

begin "shared memory comes first"
between WEIR_TRANSPORTS= WEIR_TRANSPORTS=
eventually 60 is_on shm
end_stream "$port"
count_traffic

begin "no key"
between WEIR_KEY_FILE= WEIR_KEY_FILE=
stays_on_tcp 'no key'

begin "wrong key"
install -m 600 <(head -c 32 /dev/urandom) other_key
between "WEIR_KEY_FILE=$PWD/key" "WEIR_KEY_FILE=$PWD/other_key"
stays_on_tcp 'another key'

begin "a client without Weir"
start_reader "${run[@]}"
start_writer env
stays_on_tcp 'no Weir at the peer'

begin "a server without Weir"
start_reader env
start_writer "${run[@]}"
stays_on_tcp 'no Weir at the peer'

begin "no locked memory"
limited=(prlimit --memlock=0 setpriv --bounding-set=-ipc_lock --inh-caps=-ipc_lock)
start_reader "${limited[@]}" "${run[@]}"
start_writer "${limited[@]}" "${run[@]}"
stays_on_tcp 'locked.memory'

begin "direct mode and the C++ API"
weir cat --listen "$host:$port" </dev/null >/dev/null &
eventually 30 stat_shows 'any(.listeners[]; .program == "weir" and .path == "rdma")'
weir run --require-rdma -- socat -u SYSTEM:'printf hello; exec sleep 600' "TCP:$host:$port" &
eventually 30 is_on rdma '.bytes_sent == 5 and .credits > 0'
eventually 30 stat_shows 'any(.connections[]; .program == "weir" and .bytes_received == 5)'

begin "nothing is left of killed programs"
start_stream
mapfile -t programs < <(weir stat --json | jq '.connections + .listeners | map(.pid) | unique[]')
disown -a
kill -KILL "${programs[@]}"
has_no_segment() { [[ $(wc -l </proc/sysvipc/shm) == 1 ]]; }
eventually 30 has_no_segment
stat_shows '.connections + .listeners == []' || fail "$(weir stat)"

begin "no device"
rdma link delete rxe0
count_traffic
start_reader "${run[@]}"
start_writer "${run[@]}"
stays_on_tcp 'no (RDMA )?device'
