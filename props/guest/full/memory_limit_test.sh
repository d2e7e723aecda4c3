#!/usr/bin/env bash
# Redis lives in a cgroup of 64 MB while 100 clients each set 1.5 MB in turn, and then idle.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for tools/vm}/props/guest/programs.sh"
needs redis-server /usr/bin/python3
mount -t cgroup2 cgroups /sys/fs/cgroup
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
favour_the_bypass

for transport in shm rdma; do
  begin "$transport"
  export WEIR_TRANSPORTS=$transport
  count_traffic
  group=/sys/fs/cgroup/$port
  mkdir "$group"
  echo 64M >"$group/memory.max"
  (echo 0 >"$group/cgroup.procs" && exec "${run[@]}" redis-server --port "$port" \
    --protected-mode no --save '' --loglevel warning >log) &
  await_server
  "${run[@]}" /usr/bin/python3 - "$host" "$port" <<'PYTHON'
import os, socket, sys, time

value, clients = os.urandom(1500000), []
for _ in range(100):
    clients.append(socket.create_connection(sys.argv[1:]))
    clients[-1].sendall(b"PING\r\n")  # Its bypass opens meanwhile.
    assert clients[-1].recv(7, socket.MSG_WAITALL) == b"+PONG\r\n"
    time.sleep(0.1)
    clients[-1].sendall(b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$%d\r\n%s\r\n" % (len(value), value))
    assert clients[-1].recv(5, socket.MSG_WAITALL) == b"+OK\r\n"
time.sleep(4)
for client in clients:
    client.sendall(b"GETRANGE k -4 -1\r\n")
    assert client.recv(10, socket.MSG_WAITALL) == b"$4\r\n%s\r\n" % value[-4:]
PYTHON
  echo "        it peaked at $(($(<"$group/memory.peak") >> 20)) MiB, with the page cache"
  grep -qx 'oom_kill 0' "$group/memory.events" || fail "it was killed"
  kill $!
  wait_for $!
  went_by_bypass 150000000
done
