#!/usr/bin/env bash
# Usage: direct_test.sh CASES LIBRARY
# In direct mode another process gets an error, and the peer never a clean end after a loss.
set -euo pipefail

record() {
  WEIR_REQUIRE_RDMA=1 LD_PRELOAD=$(realpath "$2") "$1" "program.$3" 127.0.0.1 ::1 </dev/null
}

diff -U 99 - <(record "$@" hand_over_a_direct_socket) <<'END'
by SCM_RIGHTS
receives: an error
sends: an error
child: exit 0
by fork
recv: EBADF
child: exit 0
receives: an error
sends: an error
child: exit 0
by fork and exec
receives: an error
sends: an error
child: exit 0
the owner
recv: "unread"
recv: "ping"
recv: "pong"
END

diff -U 99 - <(record "$@" lose_bytes_of_a_direct_socket) <<'END'
exec with bytes unread
receives: an error
sends: an error
child: exit 0
recv: ECONNRESET
a kill with bytes on their way
child: killed by SIGKILL
all bytes, or a reset: 1
END
