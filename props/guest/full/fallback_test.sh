#!/usr/bin/env bash
# Where RDMA cannot be used, connections go by TCP, or fail if RDMA is required.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for tools/vm}/props/guest/programs.sh" "$@"
needs socat nc

random_file sent 200000

# Each takes the command that starts the program.
serve() {
  "$@" socat -u "TCP-LISTEN:$port" CREATE:received &
  server=$!
  eventually 60 has_tcp_listener
}
send_blocking() { "$@" socat -u OPEN:sent "TCP:$host:$port"; }
send_nonblocking() { "$@" nc -n -N "$host" "$port" <sent; }

arrived_by_tcp() {
  wait "$server"
  same_bytes sent received
  went_by_tcp
}

for send in send_blocking send_nonblocking; do
  begin "$send to a server without Weir"
  serve env
  ! $send weir run --require-rdma -- || fail "--require-rdma let TCP through"
  ! WEIR_REQUIRE_RDMA=1 $send weir run -- || fail "WEIR_REQUIRE_RDMA let TCP through"
  $send weir run --
  arrived_by_tcp

  begin "$send to an address without an RDMA route"
  serve weir run --
  ! host=127.0.0.1 $send weir run --require-rdma -- || fail "--require-rdma let TCP through"
  host=127.0.0.1 $send weir run --
  arrived_by_tcp
done

begin "a client without Weir"
serve weir run --
send_blocking env
arrived_by_tcp

begin "a rule leaves the port to TCP"
serve weir run --
await_listener
send_blocking weir run --except "$port" --
arrived_by_tcp

begin "--require-rdma at both ends, with RDMA"
weir run --require-rdma -- socat -u "TCP-LISTEN:$port" CREATE:received &
await_listener
send_nonblocking weir run --require-rdma --
wait $!
same_bytes sent received
went_by_rdma 200000

begin "no device"
rdma link delete rxe0
rdma_packets() { echo "$packets_so_far"; }
serve weir run --
! send_blocking weir run --require-rdma -- || fail "--require-rdma let TCP through"
send_blocking weir run --
arrived_by_tcp
