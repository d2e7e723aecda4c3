# shellcheck shell=bash
# What the jobs that run unmodified programs share. Source it with the job's arguments.
# The one argument, if any, says what carries the programs instead of Weir: tcp or rsockets.
# shellcheck source=props/guest/checks.sh
source "$WEIR_ROOT/props/guest/checks.sh"

# shellcheck disable=SC2034  # For the jobs.
host=192.0.2.1
carrier=${1:-weir}

# As tools/install lays them out.
mkdir bin lib
mv weir bin/
cp "$WEIR_ROOT/bazel-bin/tools/preload/libweir-preload.so" lib/
PATH=$PWD/bin:$PATH

# "${run[@]}" COMMAND becomes the command, so in the background $! is the program itself.
# shellcheck disable=SC2034
case $carrier in
  weir) run=(weir run --) ;;
  tcp) run=(env) ;;
  rsockets) run=(env LD_PRELOAD=/usr/lib/x86_64-linux-gnu/rsocket/librspreload.so) ;;
  *) fail "the argument is weir, tcp or rsockets" ;;
esac

# An emulated machine can stall for longer than a client would try RDMA.
export WEIR_CONNECT_TIMEOUT=30s

needs() {
  if [[ ! -d servers && -d $WEIR_CACHE/servers ]]; then
    mkdir servers
    mount --bind "$WEIR_CACHE/servers" servers
    PATH=$PWD/servers/usr/bin:$PWD/servers/usr/sbin:$PATH
  fi
  hash "$@" || fail "run props/guest/fetch-programs first"
}

has_tcp_listener() { [[ -n $(ss -Hltn "sport = :$port") ]]; }

await_server() {
  [[ $carrier == rsockets ]] || eventually 60 has_tcp_listener
  [[ $carrier == tcp ]] || await_listener
}

random_file() { head -c "$2" /dev/urandom >"$1"; }

same_bytes() { cmp "$1" "$2" || fail "$2 is not what was sent"; }

# expect TEXT COMMAND...: the command works, and prints that.
expect() {
  local output
  output=$("${@:2}") || fail "${*:2}: exit status $?"
  [[ $output == "$1" ]] || fail "${*:2}: expected '$1', but got '$output'"
}

tcp_connections() { awk '$1 == "Tcp:" { count = $7 } END { print count }' /proc/net/snmp; }
rdma_packets() { echo "$(</sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts)"; }

tcp_so_far=$(tcp_connections)
packets_so_far=$(rdma_packets)

# Sets `tcp` and `packets` to what has been added since the last call.
count_traffic() {
  tcp=$(($(tcp_connections) - tcp_so_far)) packets=$(($(rdma_packets) - packets_so_far))
  tcp_so_far=$((tcp_so_far + tcp)) packets_so_far=$((packets_so_far + packets))
  echo "        $tcp TCP connections, $packets RDMA packets"
}

# went_by_rdma BYTES: since the last check TCP accepted nothing, and RDMA sent the packets that
# so many bytes take. A library that falls back to TCP would pass every other check.
went_by_rdma() {
  count_traffic
  [[ $carrier == tcp ]] || ((tcp == 0 && packets > $1 / 4096)) || fail "RDMA did not carry it"
}

went_by_tcp() {
  count_traffic
  ((tcp > 0)) || fail "TCP did not carry it"
}

# stat_shows FILTER: jq finds that true of what weir stat lists.
stat_shows() { [[ $carrier != weir ]] || weir stat --json | jq -e "$1" >/dev/null; }
