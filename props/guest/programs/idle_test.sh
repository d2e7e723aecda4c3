#!/usr/bin/env bash
# A process whose connection was never busy has no thread of Weir's and no device. One whose connection
# has fallen quiet gives back its threads, pinned memory, mappings and descriptors.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for run-jobs}/props/guest/programs.sh"

holdings() {
  local pid
  for pid in "$reader" "$writer"; do
    grep -E '^(Threads|VmPin):' "/proc/$pid/status"
    find "/proc/$pid/fd" -type l -printf '%l\n' | grep -v eventfd | sort
    grep -E 'infiniband|memfd' "/proc/$pid/maps" || true
  done
}
# librdmacm never closes a device that it has used, which leaves two descriptors in each process.
is_at_rest() {
  local gained
  gained=$(diff <(echo "$at_first") <(holdings) | grep '^[<>]' | sort | uniq -c | xargs) || true
  [[ $gained == "$librdmacms" ]]
}
librdmacms=
[[ $transport == shm ]] || librdmacms='2 > /dev/infiniband/uverbs0 2 > anon_inode:[infinibandevent]'

begin "a quiet connection"
mkfifo input
"${run[@]}" socat -u "TCP-LISTEN:$port" OPEN:first,creat &
reader=$!
await_server
"${run[@]}" socat -u OPEN:input "TCP:$host:$port" &
writer=$!
exec 3>input
echo hello >&3
eventually 60 test -s first
at_first=$(holdings)
[[ $(grep -cP '^Threads:\t1$' <<<"$at_first") == 2 && $at_first != *infiniband* ]] || fail "$at_first"

bypasses() { grep -c "$host:$port is open: $transport" "$WEIR_LOG" || true; }
push() { head -c 2000000 /dev/zero >&3 && (($(bypasses) >= $1)); }
for round in 1 2; do
  echo "        it gets busy, and falls quiet again"
  eventually 60 push "$round"
  ! is_at_rest || fail "a bypass does not show"
  (eventually 30 is_at_rest) || fail "$(diff <(echo "$at_first") <(holdings))"
done
exec 3>&-
wait_for "$reader" "$writer"
