#!/usr/bin/env bash
# --require-rdma talks to rsockets and to itself with no TCP connection, and never dials TCP.
# shellcheck source=props/guest/streams.sh
source "${WEIR_ROOT:?this is a job for tools/vm}/props/guest/streams.sh"
needs nc

direct=(weir run --require-rdma --)
random_file sent 200000

# Each takes the command that starts the program.
serve() {
  "$@" socat -u "TCP-LISTEN:$port" CREATE:received &
  server=$!
  await_server
}
send_blocking() { "$@" socat -u OPEN:sent "TCP:$host:$port"; }
send_nonblocking() { "$@" nc -n -N "$host" "$port" <sent; }

# arrived_by tcp|rdma
arrived_by() {
  wait_for "$server"
  same_bytes sent received
  [[ $1 == rdma ]] || { went_by_tcp 200000 && return; }
  measure_share 200000
  ((tcp_bytes <= 0 && packets > 200000 / 4096)) || fail "RDMA did not carry it"
}

for send in send_blocking send_nonblocking; do
  begin "$send between two in direct mode"
  serve "${direct[@]}"
  await_listener
  $send "${direct[@]}"
  arrived_by rdma

  begin "$send to a server that is not in direct mode, and to an address without an RDMA route"
  serve "${run[@]}"
  ! $send "${direct[@]}" || fail "--require-rdma let TCP through"
  ! WEIR_REQUIRE_RDMA=1 $send "${run[@]}" || fail "WEIR_REQUIRE_RDMA let TCP through"
  ! host=127.0.0.1 $send "${direct[@]}" || fail "--require-rdma let TCP through"
  $send weir run --require-rdma --except "$port" --
  arrived_by tcp
done

begin "an rsockets client"
serve "${direct[@]}"
await_listener
rsockets_cat connect "$host" "$port" <sent
arrived_by rdma

begin "an rsockets server"
rsockets_cat listen "$host" "$port" </dev/null >received &
server=$!
await_listener
send_nonblocking "${direct[@]}"
arrived_by rdma

begin "a listener in direct mode takes a TCP client too"
serve "${direct[@]}"
send_blocking env
arrived_by tcp

begin "no device"
rdma link delete rxe0
serve env
! send_blocking "${direct[@]}" || fail "--require-rdma let TCP through"
send_blocking "${run[@]}"
arrived_by tcp
