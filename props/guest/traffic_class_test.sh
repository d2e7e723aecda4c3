#!/usr/bin/env bash
# The RoCE packets of each end carry the traffic class that its program or its settings chose.
# shellcheck source=props/guest/ends.sh
source "$WEIR_ROOT/props/guest/ends.sh"
# shellcheck source=props/guest/packet-loss.sh
source "$WEIR_ROOT/props/guest/packet-loss.sh"
cp "$WEIR_ROOT/bazel-bin/props/guest/traffic_classes" bin/
split_network

# carries SERVERS_CLASS CLIENTS_CLASS COMMAND...
carries() {
  local seen
  rm -f watching
  seen=$({ appears watching && "${@:3}"; } | traffic_classes watching | xargs)
  [[ $seen == "far=$2 near=$1" ]] || fail "expected far=$2 near=$1, but saw $seen"
}

# exchange 'SERVERS_STEPS' 'CLIENTS_STEPS'
exchange() {
  # shellcheck disable=SC2086
  end $1 mark=listening accept=1 echo >&2 &
  appears listening
  # shellcheck disable=SC2086
  (end $2 send=20000 receive=20000 <"$data" >echoed) || return
  wait $!
  head -c 20000 "$data" | cmp - echoed >&2
}

the_client_chooses() { carries 0x68 0x68 exchange listen 'tos=0x68 connect=1'; }
each_end_chooses() { carries 0x88 0x68 exchange 'tos=0x88 listen' 'tos=0x68 connect=1'; }
a_listener_chooses_late() { carries 0x88 0x00 exchange 'listen tos=0x88' connect=1; }
a_connection_keeps_its_class() { carries 0x68 0x68 exchange listen 'tos=0x68 connect=1 tos=0x20'; }
the_setting_chooses() { WEIR_TOS=104 carries 0x68 0x68 exchange listen connect=1; }
a_program_overrides_it() { WEIR_TOS=0x68 carries 0x68 0x00 exchange listen 'tos=0 connect=1'; }
a_mapped_peer_takes_ip_tos() { carries 0x68 0x68 exchange_by_socat; }

exchange_by_socat() {
  end listen mark=listening accept=1 echo >&2 &
  appears listening
  echo hello | weir run --require-rdma -- \
    socat -t 60 - "TCP6:[::ffff:$host]:$port,ip-tos=0x68,ipv6-tclass=0x20" >echoed || return
  wait $!
}

exchange_by_cat() {
  weir cat --listen "$host:$port" --tos 0x88 --relaxed-ordering </dev/null >received &
  await_listener
  echo hello | weir cat "$host:$port" --tos 104 --ack-timeout 2s || return
  wait $!
}

# check CASE FACE...: one at a time, as all share the cable.
check() {
  local one
  for one in "${@:2}"; do
    faces=("$one")
    start "$1"
    finish
  done
}

check the_client_chooses api rsocket sockets
check each_end_chooses api rsocket sockets
check a_listener_chooses_late rsocket sockets
check a_connection_keeps_its_class sockets
check the_setting_chooses rsocket sockets
check a_program_overrides_it sockets
check a_mapped_peer_takes_ip_tos api

begin "weir cat's flags"
carries 0x88 0x68 exchange_by_cat
all_passed

begin "weir doctor shows the system's default, which packets carry"
doctor_says() { [[ $(weir doctor) == *"$1"* ]] || fail "no '$1' in: $(weir doctor)"; }
doctor_says "mkdir /sys/kernel/config/rdma_cm/rxe1"
mount -t configfs configfs /sys/kernel/config
mkdir /sys/kernel/config/rdma_cm/rxe1
echo 72 >/sys/kernel/config/rdma_cm/rxe1/ports/1/default_roce_tos
doctor_says "rxe1/1 uses 0x48 (DSCP 18), from default_roce_tos"
WEIR_TOS=0x68 doctor_says "rxe1/1 uses 0x68 (DSCP 26), from WEIR_TOS"
tcp_so_far=$(tcp_connections) # The doctor has made some, to try a bypass.
nobody_chooses() { carries 0x48 0x48 exchange listen connect=1; }
check nobody_chooses sockets
all_passed
