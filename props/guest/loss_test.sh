#!/usr/bin/env bash
# On a link that loses packets, a stream arrives whole or ends in an error.
# shellcheck source=props/guest/checks.sh
source "$WEIR_ROOT/props/guest/checks.sh"
# shellcheck source=props/guest/packet-loss.sh
source "$WEIR_ROOT/props/guest/packet-loss.sh"

head -c 5000000 /dev/urandom >sent

# Sets sender_status and receiver_status.
transfer_losing() {
  begin "5 MB with $1% loss"
  local receiver before
  lose_packets 0
  before=$(retransmissions)
  cat_with weir listen 192.0.2.1 </dev/null >received &
  receiver=$!
  await_listener
  # The loss starts once the two are connected, so that it is the stream that is tested.
  sender_status=0 receiver_status=0
  {
    head -c 1 sent
    eventually 60 test -s received
    lose_packets "$1"
    tail -c +2 sent
  } | cat_with weir connect 192.0.2.1 2>errors || sender_status=$?
  # The news of a failure may be lost too, so a sender that gave up can leave the receiver waiting.
  if ((sender_status != 0)); then sleep 5 && { has_ended $receiver || kill $receiver; }; fi
  wait $receiver || receiver_status=$?

  local moved=$(($(retransmissions) - before))
  echo "        statuses $sender_status and $receiver_status, $(wc -c <received) bytes, $moved retransmissions"
  cat errors
  ((moved > 0)) || fail "nothing was retransmitted"
}

# If the very last acknowledgement is lost, the sender rightly says that it cannot be sure.
transfer_losing 1
((receiver_status == 0)) || fail "the receiver failed"
cmp sent received
((sender_status == 0)) || complained errors "before the peer acknowledged"

transfer_losing 5
cmp -n "$(wc -c <received)" sent received
((sender_status != 0 && receiver_status != 0)) || cmp sent received
