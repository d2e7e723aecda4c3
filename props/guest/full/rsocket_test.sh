#!/usr/bin/env bash
# rstream and riostream in each of their ways of waiting, and over IPv6; and a long rcopy.
# shellcheck source=props/guest/rsocket_checks.sh
source "$WEIR_ROOT/props/guest/rsocket_checks.sh"

for pair in "${pairs[@]}"; do
  read -r server client <<<"$pair"
  for program in rstream riostream; do
    stream_between "$server" "$client" "$program" 192.0.2.1 -T v -T async -S 64 -C 200 -I 3
    stream_between "$server" "$client" "$program" 192.0.2.1 -T v -T blocking -S 1048576 -C 2 -I 2
    stream_between "$server" "$client" "$program" 2001:db8::1 -T v -T nonblocking -S 4099 -C 40 -I 2
  done
  copy_between "$server" "$client" 30000001
done
