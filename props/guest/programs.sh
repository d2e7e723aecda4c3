# shellcheck shell=bash
# What the jobs that run unmodified programs share. Source it with the job's arguments.
# In the guest their bypasses are on RDMA, and under run-jobs on the host in shared memory.
# The one argument, if any, says what carries the programs instead of Weir: tcp or rsockets.
# shellcheck source=props/guest/checks.sh
source "$WEIR_ROOT/props/guest/checks.sh"

carrier=${1:-weir}
# shellcheck disable=SC2034  # For the jobs.
if [[ -d /run/exchange ]]; then
  transport=rdma host=192.0.2.1 host6=2001:db8::1 load_seconds=10 load_requests=20000 tcp_rate=3mbit
  export WEIR_TRANSPORTS=rdma
  # An emulated machine can stall for longer than an attempt would last.
  export WEIR_CONNECT_TIMEOUT=30s
  chmod 666 /dev/infiniband/* # As udev would.
else
  transport=shm host=127.0.0.1 host6=::1 load_seconds=2 load_requests=100000 tcp_rate=16mbit
  [[ $(ip -oneline address) != *global* ]] || fail "run this through props/guest/run-jobs"
fi

# As tools/install lays them out.
mkdir bin lib
mv weir bin/
cp "$WEIR_ROOT/bazel-bin/tools/preload/libweir-preload.so" lib/
PATH=$PWD/bin:$PATH

# Servers that drop root must be able to use these too.
export WEIR_KEY_FILE=$PWD/key WEIR_LOG=$PWD/weir.log
install -m 640 -g nogroup <(head -c 32 /dev/urandom) key
install -m 666 /dev/null weir.log
trap '(($? == 0)) || tail -n 20 "$WEIR_LOG" >&2' EXIT

# "${run[@]}" COMMAND becomes the command, so in the background $! is the program itself.
# shellcheck disable=SC2034
case $carrier in
  weir) run=(weir run --) ;;
  tcp) run=(env) ;;
  rsockets) run=(env LD_PRELOAD=/usr/lib/x86_64-linux-gnu/rsocket/librspreload.so) ;;
  *) fail "the argument is weir, tcp or rsockets" ;;
esac
# shellcheck disable=SC2034
nobody=(setpriv --reuid nobody --regid nogroup --clear-groups)

needs() {
  if [[ ! -d servers && -d $WEIR_CACHE/servers ]]; then
    mkdir servers
    mount --bind "$WEIR_CACHE/servers" servers
    PATH=$PWD/servers/usr/bin:$PWD/servers/usr/sbin:$PATH
  fi
  hash "$@" || fail "run props/guest/fetch-programs first"
}

has_tcp_listener() { grep -qsi ":$(printf %04X "$port") 0*:0000 0A" /proc/net/tcp{,6}; }

await_server() {
  if [[ $carrier == rsockets ]]; then await_listener; else eventually 180 has_tcp_listener; fi
}

# A bypass opens beside a running stream, so a short one would be over first. This starts the search
# at once, and slows TCP, the more so under emulation, where opening can take seconds.
favour_the_bypass() {
  [[ $carrier == weir ]] || return 0
  export WEIR_BYPASS=eager
  usual_send_buffers=$(</proc/sys/net/ipv4/tcp_wmem)
  echo 4096 16384 262144 >/proc/sys/net/ipv4/tcp_wmem
  tc qdisc add dev lo root tbf rate "$tcp_rate" burst 128k limit 16m
}

# For streams that no bypass will take.
hurry_tcp() { [[ $carrier != weir ]] || tc qdisc change dev lo root tbf rate 160mbit burst 128k limit 16m; }

# For the programs that start from now on.
use_default_settings() {
  [[ $carrier == weir ]] || return 0
  unset WEIR_BYPASS
  echo "$usual_send_buffers" >/proc/sys/net/ipv4/tcp_wmem
  tc qdisc delete dev lo root
}

random_file() { head -c "$2" /dev/urandom >"$1"; }

same_bytes() { cmp "$1" "$2" || fail "$2 is not what was sent"; }

# expect TEXT COMMAND...: the command works, and prints that.
expect() {
  local output
  output=$("${@:2}") || fail "${*:2}: exit status $?"
  [[ $output == "$1" ]] || fail "${*:2}: expected '$1', but got '$output'"
}

# wait_for PID...: each of them ends well.
wait_for() {
  local each
  for each; do wait "$each" || fail "a program's exit status is $?"; done
}

tcp_connections() { awk '$1 == "Tcp:" { count = $7 } END { print count }' /proc/net/snmp; }

# Prints the bytes that crossed loopback less the headers of IPv4 and TCP, the RDMA packets that were
# sent, and the ends of bypasses that opened. Only the last figure is Weir's own word.
traffic() {
  local counters
  mapfile -t counters < <(compgen -G '/sys/class/infiniband/*/ports/1/hw_counters/sent_pkts')
  awk -v open=" is open: $transport\$" '
    $1 == "lo:" { bytes = $2 - 52 * $3 }
    FILENAME ~ /sent_pkts/ { packets += $1 }
    $0 ~ open { ++ends }
    END { printf "%.0f %d %d\n", bytes, packets, ends }' /proc/net/dev "$WEIR_LOG" \
    "${counters[@]}"
}
read -ra traffic_so_far < <(traffic)

# Sets `tcp_bytes`, `packets` and `ends` to what has been added since the last call.
count_traffic() {
  local now
  read -ra now < <(traffic)
  tcp_bytes=$((now[0] - traffic_so_far[0])) packets=$((now[1] - traffic_so_far[1]))
  ends=$((now[2] - traffic_so_far[2]))
  traffic_so_far=("${now[@]}")
}

# Sets `share` to the percentage of so many bytes that TCP did not carry since the last check.
measure_share() {
  count_traffic
  share=$((tcp_bytes < $1 ? 100 * ($1 - tcp_bytes) / $1 : 0))
  echo "        $share% of $1 bytes by $transport: $tcp_bytes by TCP, $packets RDMA packets, $ends ends"
}

# went_by_bypass BYTES [PERCENT]: of so many bytes, that share (default 50) took a bypass. A library
# that stayed on TCP would pass every other check.
went_by_bypass() {
  measure_share "$1"
  [[ $carrier == weir ]] || return 0
  ((share >= ${2-50} && ends >= 2)) || fail "bypasses did not carry ${2-50}% of it"
  [[ $transport == shm ]] || ((packets > ($1 - tcp_bytes) / 4096)) || fail "RDMA did not carry it"
}

# went_by_tcp BYTES
went_by_tcp() {
  measure_share "$1"
  [[ $carrier == rsockets ]] || ((share <= 10)) || fail "TCP did not carry it"
}

# stat_shows FILTER: jq finds that true of what weir stat lists.
stat_shows() { [[ $carrier != weir ]] || weir stat --json | jq -e "$1" >/dev/null; }

# is_on PATH [CONDITION]: the client of $port has that path.
is_on() {
  stat_shows "any(.connections[]; (.peer | endswith(\":$port\")) and .path == \"$1\" and ${2:-true})"
}

# The same by the log, for a wait: weir stat and jq are slow to start under emulation.
has_bypass() {
  local since
  since=$(<"$WEIR_LOG")
  since=${since##*"with $host:$port has closed"}
  [[ $carrier != weir || $since == *"with $host:$port is open: $transport"* ]]
}
