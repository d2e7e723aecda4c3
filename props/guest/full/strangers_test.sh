#!/usr/bin/env bash
# Another user who takes an RDMA port first, or dials one, gets no byte and breaks no connection.
# The firewall holds, and a slow ibacm holds nothing up.
# shellcheck source=props/guest/streams.sh
source "${WEIR_ROOT:?this is a job for tools/vm}/props/guest/streams.sh"
needs nft

install -m 600 -o nobody <(head -c 32 /dev/urandom) other_key
keyless=("${nobody[@]}" env WEIR_KEY_FILE=)
impostor=("${nobody[@]}" env "WEIR_KEY_FILE=$PWD/other_key" "WEIR_LOG=$PWD/impostor.log" "${run[@]}")
install -m 666 /dev/null impostor.log

# The bypass's RDMA port has the number of the client's TCP port, which this chooses.
choose_source() {
  source_port=$((port + 20000))
  options=,bind=$host:$source_port,reuseaddr
}
await_bypass_listener() { port=$source_port await_listener; }
has_no_bypass() { eventually 60 grep -q "no bypass with $host:$source_port" "$1"; }

# squat PORT: sets `squatter`, which takes one client, and writes what it hears to `stolen`.
squat() {
  "${keyless[@]}" weir cat --listen "0.0.0.0:$1" </dev/null >stolen 2>/dev/null &
  squatter=$!
  port=$1 await_listener
}
got_nothing() {
  kill "$squatter" 2>/dev/null || true
  [[ ! -s stolen ]] || fail "the other user got $(wc -c <stolen) bytes"
}

begin "another user listens on the RDMA port with the service's number"
squat "$port"
start_stream
end_stream "$port"
got_nothing

begin "another user with no key has the bypass's port first"
choose_source
squat "$source_port"
start_reader "${run[@]}"
start_writer "${run[@]}"
has_no_bypass "$WEIR_LOG"
end_stream "$port"
got_nothing

# The impostor's own stream comes from the same TCP port, so its Weir has the same RDMA port.
begin "another user with a wrong key has the bypass's port first"
choose_source
start_reader env
start_writer "${impostor[@]}"
await_bypass_listener
port=$((port + 1))
start_reader "${run[@]}"
start_writer "${run[@]}"
has_no_bypass "$WEIR_LOG"
end_stream "$port"
end_stream $((port - 1))

begin "other users dial the bypass's port before the server does"
choose_source
start_reader "${run[@]}"
kill -STOP "${readers[$port]}"
start_writer "${run[@]}"
await_bypass_listener
! timeout 20 "${keyless[@]}" weir cat "$host:$source_port" <<<intrusion >stolen || fail "it got in"
got_nothing
port=$((port + 1))
: >impostor.log
start_reader "${impostor[@]}"
start_writer env
has_no_bypass impostor.log
end_stream "$port"
port=$((port - 1))
kill -CONT "${readers[$port]}"
eventually 60 has_bypass
end_stream "$port"
port=$((port + 1)) options=
! grep 'is open' impostor.log || fail "the impostor had a bypass"

is_unreachable() { ! "${run[@]}" socat -u /dev/null "TCP:$host:$port,connect-timeout=2" 2>/dev/null; }

begin "the firewall drops the port of a server that has a bypass open"
"${run[@]}" socat -u "TCP-LISTEN:$port,fork" OPEN:/dev/null &
await_server
start_writer "${run[@]}"
eventually 60 has_bypass
nft "add table inet job; add chain inet job input { type filter hook input priority 0; };
  add rule inet job input tcp dport $port tcp flags syn drop"
is_unreachable || fail "a client got through"
nft delete table inet job
! is_unreachable || fail "no client gets through without the rule"
touch "$port"

begin "the listener is bound to another device"
ip link add plain up type dummy
"${run[@]}" socat -u "TCP-LISTEN:$port,so-bindtodevice=plain" OPEN:/dev/null &
await_server
is_unreachable || fail "a client got through"

begin "an ibacm that answers late is never asked"
socat UNIX-LISTEN:/run/ibacm.sock,fork,unlink-close SYSTEM:'touch asked; sleep 60' 2>/dev/null &
mock=$!
eventually 60 test -S /run/ibacm.sock
start_stream
end_stream "$port"
! weir run --require-rdma -- socat -u /dev/null "TCP:$host:$port" 2>/dev/null || fail "nobody listens"
[[ ! -e asked ]] || fail "the preload asked it"
rsockets_cat connect "$host" "$port" </dev/null &>/dev/null &
eventually 60 test -e asked # librdmacm by itself does.
kill "$mock"
