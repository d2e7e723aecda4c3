#!/usr/bin/env bash
# A sample of what props/guest/full checks of the preload: differential cases, and a real program.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for tools/vm}/props/guest/programs.sh" "$@"

begin "socat forks, and its child echoes"
favour_the_bypass
random_file sent 4000000
"${run[@]}" socat -t 60 "TCP-LISTEN:$port,fork" EXEC:cat &
await_server
"${run[@]}" socat -t 60 - "TCP:$host:$port" <sent >echoed
same_bytes sent echoed
kill $!
went_by_bypass 8000000
use_default_settings

begin "cases that the stand-in for an adapter cannot run"
bash "$WEIR_ROOT/props/guest/full/differential_test.sh" '*killed*' 'passing.*' fork.child_serves \
  'fork.workers*' 'fork.server*' exec.program_serves_on_its_standard_streams 'listen.clients_past*'
