# shellcheck shell=bash
# Debian's own rsockets programs, with libweir-rsocket.so preloaded at one end or at both.
# shellcheck source=props/guest/checks.sh
source "$WEIR_ROOT/props/guest/checks.sh"
cp "$WEIR_ROOT/bazel-bin/tools/rsocket/libweir-rsocket.so" .

# The server's library, and the client's.
# shellcheck disable=SC2034 # The jobs use it.
pairs=("weir rsockets" "rsockets weir" "weir weir")

# on weir|rsockets ROLE COMMAND...
# It replaces its shell, so run it in the background.
on() {
  [[ $1 == rsockets ]] || export LD_PRELOAD=$PWD/libweir-rsocket.so WEIR_LOG=$PWD/$2.log
  exec "${@:3}" >"$2.out" 2>&1
}

# ended_well weir|rsockets ROLE
ended_well() {
  ! grep -iE 'fail|error|ld\.so' "$2.out" || fail "the $2 complained"
  [[ $1 == rsockets ]] || grep -qE '(connected to|accepted) .* by RDMA' "$2.log" || fail "Weir did not carry the $2's bytes"
  rm -f "$2.log"
}

# stream_between SERVER CLIENT rstream|riostream IP ARGS...
stream_between() {
  begin "$3 ${*:5}: $2 to $1 at $4"
  on "$1" server "$3" -b "$4" -p "$port" "${@:5}" &
  local server=$!
  await_listener
  on "$2" client "$3" -s "$4" -p "$port" "${@:5}" &
  wait $! || fail "the client failed: $(<client.out)"
  wait "$server" || fail "the server failed: $(<server.out)"
  grep -qE '^(custom|[0-9]+k?_(lat|bw)) ' client.out || fail "no result: $(<client.out)"
  ended_well "$1" server
  ended_well "$2" client
}

# copy_between SERVER CLIENT BYTES
copy_between() {
  begin "rcopy of $3 bytes: $2 to $1"
  head -c "$3" /dev/urandom >original
  on "$1" server rcopy -p "$port" &
  local server=$!
  await_listener
  on "$2" client rcopy original "192.0.2.1:$PWD/copy" -p "$port" &
  wait $! || fail "the client failed: $(<client.out)"
  cmp original copy
  rm copy
  kill "$server" # It serves for ever.
  wait "$server" || true
  ended_well "$1" server
  ended_well "$2" client
}
