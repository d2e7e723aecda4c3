#!/usr/bin/env bash
# Usage: stand_in_test.sh IN_OWN_NETWORK SUITE_TEST ARGUMENTS...
# The suite over the in-process stand-in for an adapter, with no TCP to fall back to.
set -euo pipefail

left_to_the_guest=(
  # The stand-in does not reach from one process to another.
  'fork.*' 'exec.*' 'passing.*' '*exit*' '*killed*' stdio.standard_streams_on_a_connection
  # It has one table of ports for both families.
  address.ipv6_only_listener_shares_its_port_with_ipv4
  # This one needs more locked memory than hosts allow by default.
  stream.two_megabytes_are_taken_before_any_is_read
  # These need the fallback.
  listen.clients_past_the_backlog_get_in_later address.loopback_client_of_a_wildcard_listener
)
for pattern in "${left_to_the_guest[@]}"; do set -- "$@" --except "$pattern"; done
WEIR_REQUIRE_RDMA=1 exec "$@" --addresses 198.51.100.1 2001:db8:5::1
