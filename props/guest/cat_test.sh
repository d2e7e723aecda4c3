#!/usr/bin/env bash
# weir cat exchanges 20 MB each way with itself and with rsockets, in both roles.
# shellcheck source=props/guest/checks.sh
source "$WEIR_ROOT/props/guest/checks.sh"

# exchange IP 'ACCEPTOR [SIZES]' 'CONNECTOR [SIZES]' [FILE_TO_CONNECTOR FILE_TO_ACCEPTOR]
exchange() {
  local ip=$1 down=${4-first} up=${5-second} acceptor connector acceptor_pid
  read -ra acceptor <<<"$2"
  read -ra connector <<<"$3"
  begin "$ip: $2 (sends $down) accepts $3 (sends $up)"
  cat_with "${acceptor[0]}" listen "$ip" "${acceptor[@]:1}" <"$down" >at_acceptor &
  acceptor_pid=$!
  await_listener
  cat_with "${connector[0]}" connect "$ip" "${connector[@]:1}" <"$up" >at_connector &
  wait $! || fail "the connector's status is $?"
  wait $acceptor_pid || fail "the acceptor's status is $?"
  cmp "$down" at_connector
  cmp "$up" at_acceptor
}

head -c 20000000 /dev/urandom >first
head -c 20000000 /dev/urandom >second
head -c 1 first >byte
: >nothing

exchange 192.0.2.1 weir weir
exchange 2001:db8::1 'weir 70001 1000003 8 500' 'weir 300007 90001 1000 8'
exchange 192.0.2.1 'weir 300007 90001 16 16' 'rsockets 32768 262144 64 512'
exchange 192.0.2.1 'rsockets 262144 40000 512 16' 'weir 70001 1000003 8 500'

head -c 300007 second >short
exchange 192.0.2.1 'weir 4099 5003 8 8' 'rsockets 2048 3000 16 16' short short
exchange 2001:db8::1 weir rsockets short byte
exchange 2001:db8::1 rsockets weir byte short
exchange 192.0.2.1 weir weir nothing nothing
exchange 192.0.2.1 weir rsockets nothing byte
exchange 192.0.2.1 rsockets weir nothing byte

begin "the reply follows the half-close"
mkfifo loop
# sha256sum answers only when its input ends, and weir's input is that answer.
# shellcheck disable=SC2094
cat_with weir listen 0.0.0.0 <loop | sha256sum >loop &
await_listener
[[ $(cat_with weir connect 192.0.2.1 <byte) == $(sha256sum <byte) ]] || fail "wrong reply"
wait $!

begin "the example program"
shout_verbs "192.0.2.1:$port" &
await_listener
[[ $(shout_verbs "192.0.2.1:$port" 'hello over rdma') == 'HELLO OVER RDMA' ]] || fail "wrong reply"
wait $!

begin "weir bench, as two processes and as one"
weir bench --backend verbs --listen "192.0.2.1:$port" &
await_listener
weir bench --backend verbs "192.0.2.1:$port" --size 64,64k --count 20 | grep -E '^ +64 KiB +20 '
wait $!
weir bench --backend verbs --size 64 --count 20 --blocking | grep -E '^ +64 bytes +20 '
