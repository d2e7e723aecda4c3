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

beyond_the_stand_in=(
  # It does not reach from one process to another.
  'fork.*' 'exec.*' 'passing.*' 'unread.*' 'leaving.*' 'confine.*' 'user.*' '*exit*' '*killed*'
  stdio.standard_streams_on_a_connection
)

beyond_direct_mode=(
  # These hand a socket to another process, which direct_test.sh shows to be an error.
  'unread.*' 'passing.*' 'confine.*' 'user.*' 'leaving.by_*' 'leaving.*stopped*' 'exec.program_*'
  'exec.by_*' exec.after_vfork 'exec.while_*' 'fork.by_*' 'fork.*child_serves*' 'fork.parent_*'
  'fork.child_'{accepts,reads,resets,sees,waits,writes}'*' 'fork.*worker*' 'fork.listener_*'
  'fork.server_*' 'fork.idle_child_*' 'fork.shutdown_*' epoll.nested_set_still_wakes_after_a_fork
  # A direct socket has threads and descriptors for all its life.
  'cost.*' 'limit.*' 'handler.*'
  # These need the kernel's TCP: its choice of a listener, its backlog, SIGIO and urgent data.
  address.{clients_spread,exact_listener,listener_on_another_device}'_*' 'listen.clients_past_*'
  '*.sigio_*' 'stream.urgent_byte_*' 'option.segment_size_*'
)

beyond_tsan=(
  # It may crash if the child of a process with threads starts one, as a child's own bypass does.
  'fork.*worker*' 'fork.server_*' 'fork.child_'{accepts,connects,makes,serves}'*' 'fork.listener_*'
  'fork.while_*' 'confine.*' 'user.*' 'leaving.*' '*exit*' '*killed*' stdio.standard_streams_on_a_connection
  # It has a thread of its own, puts signals off, and takes a close beside a call for a race.
  'cost.connection_that_*' 'signal.restart*' 'signal.*about_to_sleep' 'thread.close_leaves_*'
)

case $1 in
  never) options=("${preload[@]}" --path tcp --floor 250) ;;
  no_device)
    export WEIR_BYPASS=busy WEIR_TRANSPORTS=rdma
    options=("${preload[@]}" --path tcp --floor 250)
    ;;
  shm) options=("${preload[@]}" --path shm --floor 200) ;;
  detours) options=(--preload "$here/libdetours.so" --path shm --seed 1 --floor 160) ;;
  linked)
    # Weir passes unread bytes to a new program only if LD_PRELOAD has its name. libdl is empty.
    namesake=${TEST_TMPDIR:?}/cases_with_weir.so
    cp "$(find /usr/lib -maxdepth 2 -name libdl.so.2 -print -quit)" "$namesake"
    options=(--linked "$here/cases_with_weir" --preload "$namesake" --path shm) floor=190
    export ASAN_OPTIONS=verify_asan_link_order=0 TSAN_OPTIONS=die_after_fork=0:report_thread_leaks=0
    # A shell or cat does not have this program's Weir, which in turn lacks the preload's own heap.
    left_out=(unread.bytes_reach_a_shell_command exec.{by_the_process,while_a_second}'_*' 'handler.*')
    # The sanitizers need descriptors of their own, and g++ 12's ASan keeps a cancelled thread's
    # frames poisoned. Both fail on the kernel's TCP too.
    left_out+=('limit.*' cost.fork_takes_no_descriptor '*.cancelled_*')
    if [[ $(ldd "$here/cases_with_weir") == *libtsan* ]]; then left_out+=("${beyond_tsan[@]}") floor=160; fi
    options+=(--floor "$floor")
    ;;
  rdma)
    own_network=(props/stand_in/in_own_network)
    options=("${preload[@]}" "${stand_in[@]}" --path rdma --floor 145)
    left_out=("${beyond_the_stand_in[@]}")
    ;;
  direct_rdma)
    own_network=(props/stand_in/in_own_network)
    options=("${preload[@]}" "${stand_in[@]}" --path direct --floor 165)
    left_out=("${beyond_the_stand_in[@]}" "${beyond_direct_mode[@]}")
    # Loopback has no device, and the stand-in has one table of ports for both families.
    left_out+=(address.{loopback_client,source_is_bound,ipv6_only_listener}'_*')
    ;;
  direct_shm)
    own_network=(props/stand_in/in_own_network)
    options=(--preload "$here/libshared-memory.so" --path direct --floor 180)
    # What a send accepted is with the peer at once, so nothing is ever unsent.
    left_out=("${beyond_direct_mode[@]}" descriptor.counts_unsent_bytes 'ending.linger_runs_out_*')
    # Only the preload splices, and its direct mode has no shared memory.
    left_out+=(splice.full_socket_loses_nothing)
    ;;
  *) echo "suite_test.sh: no way is named $1" >&2 && exit 2 ;;
esac

for pattern in "${left_out[@]}"; do options+=(--except "$pattern"); done
exec "${own_network[@]}" "$here/compare" --cases "$here/cases" "${options[@]}" "${@:2}"
