#!/usr/bin/env bash
# Usage: shared_memory_test.sh IN_OWN_NETWORK SUITE_TEST ARGUMENTS...
# The suite over shared memory, with no TCP to fall back to.
set -euo pipefail

left_out=(
  # These need the fallback.
  listen.clients_past_the_backlog_get_in_later passing.listener_goes_to_another_process
  # So does this, for the moment between the parent's exit and the child's taking of the port.
  fork.listener_survives_daemonising
  # What a send accepted is with the peer at once, so nothing is ever unsent.
  descriptor.counts_unsent_bytes ending.linger_runs_out_and_loses_nothing
  # These need what only the preload does, and it has no shared memory: to hide descriptors from the
  # program, to keep a connection across exec, and to know how much a splice may take.
  descriptor.dup2_may_take_any_number descriptor.survives_the_closing_of_all_others
  exec.by_the_process_that_connected splice.full_socket_loses_nothing
)
for pattern in "${left_out[@]}"; do set -- "$@" --except "$pattern"; done
WEIR_REQUIRE_RDMA=1 exec "$@"
