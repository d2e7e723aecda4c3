# shellcheck shell=bash
# What the jobs that script both ends of a connection share. A case is a function, which runs
# in a folder and on a port of its own, with `face` set to one of `faces`.
# shellcheck source=props/guest/programs.sh
source "$WEIR_ROOT/props/guest/programs.sh"
cp "$WEIR_ROOT/bazel-bin/props/guest/scripted_end" bin/
cp "$WEIR_ROOT/bazel-bin/tools/rsocket/libweir-rsocket.so" lib/

faces=(api rsocket sockets)
top=$PWD
data=$top/data
random_file "$data" 5000000
ulimit -c 0
tcp_so_far=$(tcp_connections)

limits=() # A command that end() runs through.
declare -A cases

# end STEP...: becomes a scripted_end, so run it in the background or in a subshell.
end() {
  local through=()
  case $face in
    rsocket) through=(env "LD_PRELOAD=$top/lib/libweir-rsocket.so") ;;
    sockets) through=(weir run --require-rdma --) ;;
    bypass) through=(weir run --bypass eager --) ;;
  esac
  exec "${limits[@]}" "${through[@]}" scripted_end "$face" "$host:$port" "$@"
}

appears() { eventually 300 test -e "$1"; }

# serve STEP...: starts `server`, which has listened, and writes to `received`.
serve() {
  end listen mark=listening "$@" <"$data" >received &
  server=$!
  appears listening
}

# received BYTES: the server has had so many of `data`, and has ended well.
received() {
  local status=0
  wait "$server" || status=$?
  if ((status != 0)) || ! head -c "$1" "$data" | cmp -s - received; then
    fail "of $1 bytes $(wc -c <received) arrived, and the reader's status is $status"
  fi
}

# start CASE [ARGS]: for each face, side by side.
start() {
  for face in "${faces[@]}"; do
    port=$((port + 1))
    mkdir "$port"
    (
      cd "$port"
      trap 'jobs -p | xargs -r kill -KILL 2>/dev/null || true' EXIT # Some may have ended.
      "$@"
    ) >"$port/log" 2>&1 &
    cases[$!]="$port $face: $*"
  done
}

failures=0

# Waits for the cases that were started, and counts those that failed.
finish() {
  local pid verdict
  for pid in $(printf '%s\n' "${!cases[@]}" | sort -n); do
    verdict=ok
    wait "$pid" || verdict=FAILED failures=$((failures + 1))
    printf '%4d s  %s: %s\n' "$SECONDS" "${cases[$pid]#* }" "$verdict"
    sed 's/^/        /' "${cases[$pid]%% *}/log"
  done
  cases=()
}

all_passed() {
  finish
  ((failures == 0)) || fail "$failures cases"
  (($(tcp_connections) == tcp_so_far)) || fail "TCP carried a connection"
}
