#!/usr/bin/env bash
# A sample of what props/guest/full checks of the preload: differential cases, and a real program.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for tools/vm}/props/guest/programs.sh" "$@"

begin "socat forks, and its child executes sha256sum on the connection"
random_file sent 500000
"${run[@]}" socat "TCP-LISTEN:$port,fork" EXEC:sha256sum,nofork &
await_server
expect "$(sha256sum <sent)" "${run[@]}" socat -t 60 - "TCP:$host:$port" <sent
kill $!
went_by_rdma 500000

begin "cases that the stand-in for an adapter cannot run"
bash "$WEIR_ROOT/props/guest/full/differential_test.sh" '*killed*' 'passing.*' fork.child_serves \
  'fork.workers*' 'fork.server*' exec.program_serves_on_its_standard_streams 'listen.clients_past*'
