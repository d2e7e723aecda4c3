#!/usr/bin/env bash
# The guest's half of beside-rstream: rounds.sh ROUNDS COUNT_DIVISOR
# shellcheck source=props/guest/checks.sh
source "$WEIR_ROOT/props/guest/checks.sh"
rounds=$1 divisor=$2

# Each contender takes latency|bandwidth, a size and a count, and prints microseconds per message.
time_rstream() {
  local flags=(-p "$port" -S "$2" -C "$3" -I 1)
  [[ $1 == bandwidth ]] || flags=(-p "$port" -S "$2" -C 1 -I "$3")
  rstream "${flags[@]}" >/dev/null &
  await_listener
  rstream -s 192.0.2.1 "${flags[@]}" | awk '$1 == "custom" { print $NF }'
  wait $!
}

time_weir() {
  weir bench --backend verbs --listen "192.0.2.1:$port" &
  await_listener
  weir bench --backend verbs "192.0.2.1:$port" --test "$1" --size "$2" --count "$3" --json |
    awk '$1 == "\"us_per_message\":" { print $2 + 0 }'
  wait $!
}

# compare LABEL latency|bandwidth SIZE COUNT FORMULA DECIMALS
# The formula turns `us`, the microseconds per message, into the unit of the label.
compare() {
  local round contender order=(rstream weir)
  rm -f ./*.us
  for ((round = 0; round < rounds; round++)); do
    for contender in "${order[@]}"; do
      port=$((port + 1))
      "time_$contender" "$2" "$3" $(($4 / divisor)) >>"$contender.us"
    done
    order=("${order[1]}" "${order[0]}")
  done
  paste <(sort -g rstream.us) <(sort -g weir.us) | awk -v label="$1" -v f="%.$6f" '
    function shown(us) { return '"$5"' }
    function median(t) { return (t[int((NR + 1) / 2)] + t[int(NR / 2) + 1]) / 2 }
    function cell(t,  a, b) {
      a = shown(t[1]); b = shown(t[NR])
      return sprintf(f " (" f " to " f ")", shown(median(t)), a < b ? a : b, a < b ? b : a)
    }
    { theirs[NR] = $1; ours[NR] = $2 }
    END { printf "%-26s%-30s%-30s%.2f\n", label, cell(theirs), cell(ours), median(theirs) / median(ours) }'
}

echo "Soft-RoCE under emulation. Median (range) of $rounds rounds. Above 1, Weir is better."
printf '%-26s%-30s%-30s%s\n' "" rstream weir ratio
compare "64 B latency, us" latency 64 100000 "us" 1
compare "64 B messages/s" bandwidth 64 100000 "1e6 / us" 0
compare "1 MiB throughput, Mb/s" bandwidth 1048576 100 "1048576 * 8 / us" 0
