#!/usr/bin/env bash
# Usage: compare_test.sh COMPARE CASES FAULTY_LIBRARY
# The comparison fails when it should, and says what differed.
set -u
compare=("$1" --cases "$2" --preload "$3")

# expect STATUS TEXT ARGUMENT...
expect() {
  local output status=0
  output=$("${compare[@]}" "${@:3}" 2>&1) || status=$?
  [[ $status == "$1" && $output == *"$2"* ]] && return
  echo "${*:3}: expected status $1 and '$2', but got $status and:"$'\n'"$output"
  exit 1
}

expect 0 '1 cases: 1 the same' stream.both_ways
expect 1 '-recv: "x"' --seconds 3 stream.peek_waits
expect 1 '+timed out' --seconds 1 ending.large_reply_after_half_close
expect 1 '+exit status 134' accept.accept4_flags
expect 1 '2 cases: 1 the same, 1 not' 'accept.accept4*' stream.both_ways
# Records that match are no pass unless the bytes took the path.
expect 1 'the floor is 1' --path tcp --floor 1 connect.refused
expect 1 '+timed out' --path shm --seconds 1 stream.both_ways
expect 2 'no case matches' nothing
# Two runs that fail alike are no pass.
expect 1 BROKEN --cases "$(command -v uname)"
