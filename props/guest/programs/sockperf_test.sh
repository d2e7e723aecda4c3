#!/usr/bin/env bash
# sockperf: ping-pong with its integrity check, through each way it has of waiting.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for run-jobs}/props/guest/programs.sh" "$@"
needs sockperf
favour_the_bypass

for waiting in recvfrom select poll epoll; do
  begin "$waiting"
  echo "T:$host:$port" >feed
  where=(--file feed --iomux-type "$waiting")
  [[ $waiting != recvfrom ]] || where=(--tcp --ip "$host" --port "$port")
  "${run[@]}" sockperf server "${where[@]}" >served &
  await_server
  "${run[@]}" sockperf ping-pong "${where[@]}" --time 1 --mps 2000 --msg-size 1000 --data-integrity >report
  kill -INT $!
  wait $!
  grep -Eq 'Total Run.*ReceivedMessages=[1-9]' report || fail "$(<report)"
  grep -q 'dropped messages = 0; # duplicated messages = 0; # out-of-order messages = 0' report ||
    fail "$(<report)"
  ! grep -i 'error\|integrity test failed' report served || fail "sockperf met errors"
  went_by_bypass $((2000 * $(sed -n 's/.*Total Run.*ReceivedMessages=\([0-9]*\).*/\1/p' report)))
done
