#!/usr/bin/env bash
# iperf3: a file's bytes, parallel streams both ways, and sendfile.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for run-jobs}/props/guest/programs.sh" "$@"
needs iperf3
favour_the_bypass

# measure SERVER_OPTIONS CLIENT_OPTIONS...
measure() {
  # shellcheck disable=SC2086  # Several words, or none.
  "${run[@]}" iperf3 --server --one-off --port "$port" $1 >/dev/null &
  await_server
  "${run[@]}" iperf3 --client "$host" --port "$port" --json "${@:2}" >report || fail "$(<report)"
  wait $!
  received=$(jq -e '.end | .sum_received.bytes + .sum_received_bidir_reverse.bytes | select(. > 0)' report) ||
    fail "$(<report)"
  went_by_bypass "$received" "$percent"
}

percent=50
begin "a file"
random_file sent 8388608
# iperf3 stops reading when the sender says that it has finished, so the file's end may be missing.
measure '--file received' --file sent --bitrate 40M
same_bytes <(head -c "$(stat -c %s received)" sent) received
[[ -s received ]] || fail "nothing was written"

begin "four streams from the server"
measure '' --time 2 --parallel 4 --reverse

begin "both ways at once, by sendfile"
measure '' --time 2 --bidir --zerocopy

use_default_settings
percent=90
begin "sustained load, with default settings"
measure '' --time "$load_seconds"
