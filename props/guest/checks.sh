# shellcheck shell=bash
# What the jobs that test the command share. Sourcing it moves to an empty folder in the guest.
set -euo pipefail

cd "$(mktemp -d)"
# Copies start faster than the host's files do, and any user can run them.
chmod 755 .
cp "$WEIR_ROOT"/bazel-bin/{tools/cli/weir,tools/example/shout_verbs,props/guest/rsockets_cat} .
PATH=$PWD:$PATH

port=${WEIR_FIRST_PORT:-7000}

# Under emulation, a new process for each pause would leave no time for the programs.
mkfifo never
never=$PWD/never
sleep() { read -rt "$1" <>"$never" || true; }

begin() {
  port=$((port + 1))
  printf '%4d s  %s\n' "$SECONDS" "$*"
}

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# eventually SECONDS COMMAND...
eventually() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < deadline)) || fail "still not true after $1 s: ${*:2}"
    sleep 0.1
  done
}

is_listening() { [[ $(rdma resource show cm_id) =~ LISTEN[^$'\n']*:$port ]]; }
await_listener() { eventually 60 is_listening; }

has_ended() { ! kill -0 "$1" 2>/dev/null; }

# cat_with weir|rsockets listen|connect IP [SNDBUF RCVBUF SQ RQ]
# It replaces its shell, so run it in the background, where $! is then the program itself.
cat_with() {
  local program=$1 role=$2 ip=$3 flags=()
  shift 3
  [[ $program == weir ]] || exec rsockets_cat "$role" "$ip" "$port" "$@"
  [[ $ip != *:* ]] || ip="[$ip]"
  [[ $role == connect ]] || flags+=(--listen)
  (($# == 0)) || flags+=(--sndbuf "$1" --rcvbuf "$2" --sq "$3" --rq "$4")
  exec weir cat "$ip:$port" "${flags[@]}"
}

# complained FILE CAUSE: the file is one line that names the cause, and then a cure.
complained() {
  [[ $(wc -l <"$1") == 1 && $(<"$1") == "weir: "*"$2"*"; "* ]] ||
    fail "expected one line about '$2', but got: $(<"$1")"
  echo "        $(<"$1")"
}
