#!/usr/bin/env bash
# More busy connections than the locked-memory limit allows all work, some of them on TCP.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for tools/vm}/props/guest/programs.sh" "$@"
needs /usr/bin/python3

cat >flood.py <<'PYTHON'
import os, socket, sys, time

address, backlog, count = (sys.argv[1], int(sys.argv[2])), int(sys.argv[3]), int(sys.argv[4])

def exchange(one, other):
    for sender, receiver in (one, other), (other, one):
        sent = os.urandom(2000)
        sender.sendall(sent)
        assert receiver.recv(len(sent), socket.MSG_WAITALL) == sent

listener = socket.create_server(address, backlog=backlog)
early = socket.create_connection(address), listener.accept()[0]

clients = {}
for _ in range(count):
    client = socket.socket()
    client.setblocking(False)
    client.connect_ex(address)
    clients[client.getsockname()] = client
    exchange(*early)

kept = []
while clients:
    server, name = listener.accept()
    client = clients.pop(name)
    client.setblocking(True)
    kept.append((client, server))

end = time.monotonic() + 8
while time.monotonic() < end:
    for pair in kept:
        exchange(*pair)
        exchange(*early)
PYTHON

begin "60 clients that want a bypass, and 2 MiB of locked memory"
# The limit does not bind root.
prlimit --memlock=$((2 << 20)) "${nobody[@]}" weir run --bypass eager -- \
  /usr/bin/python3 flood.py "$host" "$port" 128 60
count_traffic
echo "        $ends ends of bypasses opened"
((ends >= 2 && packets > 0)) || fail "none had a bypass"
grep -q 'no bypass .*locked.memory' "$WEIR_LOG" || fail "none met the limit"
