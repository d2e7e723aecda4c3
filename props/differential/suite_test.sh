#!/usr/bin/env bash
# Usage: suite_test.sh WAY [OPTIONS OF COMPARE]
# The whole suite in one of the ways that a host can run it. It starts in Bazel's runfiles.
set -euo pipefail
set -o noglob

here=props/differential
preload=(--preload tools/preload/libweir-preload.so)
stand_in=(--preload "$here/libstand-in.so" --addresses 198.51.100.1 2001:db8:5::1)
own_network=()
left_out=()

# The stand-in does not reach from one process to another, and has one table of ports.
beyond_the_stand_in=(
  'fork.*' 'exec.*' 'passing.*' 'unread.*' 'leaving.*' 'confine.*' 'user.*' '*exit*' '*killed*'
  stdio.standard_streams_on_a_connection
)

# A direct socket belongs to its process, has no TCP beside it, and always has a thread.
beyond_direct_mode=(
  'unread.*' 'passing.*' 'confine.*' 'user.*' 'cost.*' 'limit.*' 'handler.*'
)

case $1 in
  never) options=("${preload[@]}" --path tcp --floor 250) ;;
  no_device)
    export WEIR_BYPASS=eager WEIR_TRANSPORTS=rdma
    options=("${preload[@]}" --path tcp --floor 250)
    ;;
  shm) options=("${preload[@]}" --path shm --floor 200) ;;
  detours) options=(--preload "$here/libdetours.so" --path shm --seed 1 --floor 150) ;;
  linked)
    options=(--linked "$here/cases_with_weir" --path shm --floor 200)
    ;;
  rdma)
    own_network=(props/stand_in/in_own_network)
    options=("${preload[@]}" "${stand_in[@]}" --path rdma --floor 120)
    left_out=("${beyond_the_stand_in[@]}")
    ;;
  direct_rdma)
    own_network=(props/stand_in/in_own_network)
    options=("${preload[@]}" "${stand_in[@]}" --path direct --floor 120)
    left_out=("${beyond_the_stand_in[@]}" "${beyond_direct_mode[@]}")
    ;;
  direct_shm)
    own_network=(props/stand_in/in_own_network)
    options=(--preload "$here/libshared-memory.so" --path direct --floor 120)
    left_out=("${beyond_direct_mode[@]}")
    ;;
  *) echo "suite_test.sh: no way is named $1" >&2 && exit 2 ;;
esac

for pattern in "${left_out[@]}"; do options+=(--except "$pattern"); done
exec "${own_network[@]}" "$here/compare" --cases "$here/cases" "${options[@]}" "${@:2}"
