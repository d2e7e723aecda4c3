#!/usr/bin/env bash
# Usage: tools/vm props/guest/more/previous_release_test.sh LIBRARY
#
# Release 0.2.0's libweir-preload.so talks to this one in both roles: by TCP with default settings,
# and by RDMA if this end is in direct mode.
library=$(realpath -e "${1:?give the path of the old libweir-preload.so}") || exit
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for tools/vm}/props/guest/programs.sh" weir

random_file sent 4000000
old() { env -u WEIR_LOG "LD_PRELOAD=$library" "$@"; }
new() { weir run --bypass eager -- "$@"; }
direct() { weir run --require-rdma -- "$@"; }

for pair in 'old new' 'new old' 'old direct' 'direct old'; do
  read -r server client <<<"$pair"
  begin "$client client, $server server"
  $server socat -u "TCP-LISTEN:$port" CREATE:received &
  await_server
  [[ $server == new ]] || await_listener
  $client socat -u OPEN:sent "TCP:$host:$port"
  wait_for $!
  same_bytes sent received
  [[ $pair == *direct* ]] || { went_by_tcp 4000000 && continue; }
  measure_share 4000000
  ((share == 100 && packets > 4000000 / 4096)) || fail "RDMA did not carry it"
done
