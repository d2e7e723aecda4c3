#!/usr/bin/env bash
# rstream, riostream and rcopy move verified data with libweir-rsocket.so at either end and at both.
# shellcheck source=props/guest/rsocket_checks.sh
source "$WEIR_ROOT/props/guest/rsocket_checks.sh"

for pair in "${pairs[@]}"; do
  read -r server client <<<"$pair"
  stream_between "$server" "$client" rstream 192.0.2.1 -T v -S 70001 -C 3 -I 3
  stream_between "$server" "$client" riostream 192.0.2.1 -T v -S 70001 -C 3 -I 3
  copy_between "$server" "$client" 1000003
done

begin "rstream to a wildcard listener through shared memory"
on weir server rstream -p "$port" -T v -S 70001 -C 3 -I 3 &
eventually 60 grep -qs 'listens on RDMA and shared memory' server.log
(on weir client rstream -s 127.0.0.1 -p "$port" -T v -S 70001 -C 3 -I 3) || fail "$(<client.out)"
wait $! || fail "the server failed: $(<server.out)"
grep -q 'accepted .* by shared memory' server.log || fail "$(<server.log)"
