#!/usr/bin/env bash
# A relayed stream arrives whole, whatever its owner does meanwhile and however it is written.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for tools/vm}/props/guest/programs.sh" "$@"
needs /usr/bin/python3

cat >serve.py <<'PYTHON'
import os, socket, sys, time

listener = socket.create_server((sys.argv[1], int(sys.argv[2])))
listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 16384)
peer = listener.accept()[0]
if os.fork() == 0:
    with open("sent", "rb") as file:
        if sys.argv[3] == "late":
            peer.sendall(file.read(1))
            time.sleep(11)
            peer.sendall(file.read())
        else:
            size = os.fstat(file.fileno()).st_size
            while size:
                size -= os.sendfile(peer.fileno(), file.fileno(), None, size)
    os.close(peer.detach())
    open("closed", "w").close()
PYTHON

cat >fetch.py <<'PYTHON'
import os, socket, sys, time

peer = socket.create_connection((sys.argv[1], int(sys.argv[2])))
while not os.path.exists("closed"):
    time.sleep(0.1)
time.sleep(1)
open("received", "wb").write(peer.makefile("rb").read())
PYTHON

# It is more than the connection takes, and less than the pair does.
random_file sent 120000

transfer() {
  rm -f closed received
  "${run[@]}" /usr/bin/python3 serve.py "$host" "$port" "$1" &
  await_server
  "${run[@]}" /usr/bin/python3 fetch.py "$host" "$port"
  wait $!
  same_bytes sent received
  went_by_rdma 120000
}

begin "the child's first write is a sendfile"
transfer sendfile

begin "the child closes long after the owner began to exit"
transfer late
