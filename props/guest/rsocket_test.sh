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
