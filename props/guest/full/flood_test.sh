#!/usr/bin/env bash
# More connections than the backlog or the locked-memory limit allows leave open ones undisturbed.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for tools/vm}/props/guest/programs.sh" "$@"
needs /usr/bin/python3

cat >flood.py <<'PYTHON'
import os, select, socket, sys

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

# Each of them gets in at last, one way or the other.
kept = []
while clients:
    assert select.select([listener], [], [], 120)[0], f"{len(clients)} never arrived"
    server, name = listener.accept()
    client = clients.pop(name)
    client.setblocking(True)
    exchange(client, server)
    exchange(*early)
    kept += client, server
PYTHON

went_both_ways() {
  count_traffic
  ((tcp > 0 && tcp < $1 && packets > 0)) || fail "expected some of the $1 by each path"
}

begin "12 clients and a backlog of 4"
"${run[@]}" /usr/bin/python3 flood.py "$host" "$port" 4 12
count_traffic
((tcp < 12 && packets > 0)) || fail "RDMA carried none of them"

begin "60 clients and 2 MiB of locked memory"
# The limit does not bind root.
prlimit --memlock=$((2 << 20)) setpriv --reuid nobody --regid nogroup --clear-groups \
  "${run[@]}" /usr/bin/python3 flood.py "$host" "$port" 128 60
went_both_ways 60
