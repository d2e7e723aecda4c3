#!/usr/bin/env bash
# OpenBSD's nc: both ways at once with half-close, over IPv4 and IPv6, and a port probe.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for run-jobs}/props/guest/programs.sh" "$@"
needs nc
favour_the_bypass

random_file question 4000000
random_file answer 100000

for address in "$host" "$host6"; do
  begin "both ways at $address"
  "${run[@]}" nc -n -l "$address" "$port" <answer >heard &
  await_server
  # The server leaves at the end of the question, so that must wait for the answer.
  has_answer() { cmp -s answer answered; }
  rm -f answered
  { cat question && eventually 60 has_answer; } | "${run[@]}" nc -n -N "$address" "$port" >answered
  wait $!
  same_bytes question heard
  went_by_bypass 4100000
done

begin "a probe tells an open port from a closed one"
! "${run[@]}" nc -n -z "$host" "$port" || fail "a closed port seems open"
"${run[@]}" nc -n -l "$host" "$port" &
await_server
"${run[@]}" nc -n -z "$host" "$port"
wait $!
