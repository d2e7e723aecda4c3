#!/usr/bin/env bash
# What takes two minutes to show: a reader may pause for longer than a sender waits for a peer that
# takes nothing, and a sender that gives up says what was lost.
# shellcheck source=props/guest/ends.sh
source "$WEIR_ROOT/props/guest/ends.sh"

closes_while_the_reader_pauses() {
  serve accept=1 sleep=130 read=0
  end connect=1 send=50000 close sleep=600 <"$data" &
  received 50000
}

exits_while_the_reader_is_stopped() {
  serve accept=1 mark=accepted await=gone read=0
  end connect=1 await=stopped send=50000 <"$data" 2>errors &
  appears accepted
  kill -STOP "$server"
  touch stopped
  local began=$SECONDS
  wait $!
  ((SECONDS - began >= 119)) || fail "it gave up after $((SECONDS - began)) s"
  kill -CONT "$server"
  touch gone
  ! wait "$server" || fail "the reader saw a clean end"
  local lost=$((50000 - $(wc -c <received)))
  cat errors
  tr -d , <errors | grep -qE "^weir: .*\b$lost bytes" || fail "it did not name the $lost lost bytes"
}

start closes_while_the_reader_pauses
start exits_while_the_reader_is_stopped
all_passed
