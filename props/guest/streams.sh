# shellcheck shell=bash
# Slow streams that last for as long as a job needs them, for what it does meanwhile. Each is named
# by its port, and starts a search for a bypass with its first bytes.
# shellcheck source=props/guest/programs.sh
source "$WEIR_ROOT/props/guest/programs.sh"
export WEIR_BYPASS=eager

declare -A readers writers

# trickle FILE: prints 10 KB a second until that file exists, and keeps a copy in FILE.sent.
trickle() {
  local line
  for ((line = 0; ; ++line)); do
    [[ ! -e $1 ]] || return 0
    printf '%0999d\n' "$line" >>"$1.sent"
    printf '%0999d\n' "$line"
    sleep 0.1
  done
}

# Each takes the command that starts the program. `options` are socat's, for the writer's socket.
start_reader() {
  "$@" socat -d -u "TCP-LISTEN:$port,bind=$host" STDOUT >"$port.received" 2>"$port.errors" &
  readers[$port]=$!
  await_server
}
start_writer() {
  "$@" socat -u STDIN "TCP:$host:$port${options-}" < <(trickle "$port") &
  writers[$port]=$!
}

start_stream() {
  start_reader "${run[@]}"
  start_writer "${run[@]}"
  eventually 60 has_bypass
}

# end_stream PORT: it ends cleanly, and all of it has arrived.
end_stream() {
  local name=$1
  touch "$name"
  wait_for "${writers[$name]}" "${readers[$name]}"
  [[ ! -s $name.errors ]] || fail "$(<"$name.errors")"
  same_bytes "$name.sent" "$name.received"
}
