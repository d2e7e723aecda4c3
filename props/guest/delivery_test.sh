#!/usr/bin/env bash
# Through the C++ API, libweir-rsocket.so and the preload, bytes that send() accepted arrive where
# they would over TCP, and pinned memory comes back.
# shellcheck source=props/guest/ends.sh
source "$WEIR_ROOT/props/guest/ends.sh"

exits_before_a_slow_reader() {
  serve accept=1 read=64000
  (end connect=1 send=1000000 <"$data")
  received 1000000
}

exits_while_the_reader_pauses() {
  serve accept=1 sleep=13 read=0
  (end connect=1 send=50000 <"$data")
  received 50000
}

exits_before_the_reader_starts() {
  serve accept=1 await=gone read=0
  (end connect=1 send=50000 <"$data")
  touch gone
  received 50000
}

closes_and_is_terminated() {
  serve accept=1 await=gone read=0
  end connect=1 send=50000 close mark=closed sleep=600 <"$data" &
  appears closed
  sleep 1
  kill -TERM $!
  wait $! || true
  touch gone
  received 50000
}

handles_a_signal_while_its_exit_waits() {
  serve accept=1 mark=accepted sleep=600
  end trap connect=1 await=stopped send=50000 mark=sent <"$data" &
  appears accepted
  kill -STOP "$server"
  touch stopped
  appears sent
  sleep 2
  kill -TERM $!
  local began=$SECONDS status=0
  wait $! || status=$?
  ((status == 7 && SECONDS - began < 60)) || fail "status $status after $((SECONDS - began)) s"
}

aborts_after_a_burst() {
  serve accept=1 mark=accepted receive=200
  limits=(taskset --cpu-list 0 chrt --fifo 1) # So that no thread of Weir's gets a turn in between.
  end connect=1 await=accepted sleep=1 burst=20 abort <"$data" &
  wait $! 2>/dev/null || (($? == 128 + 6))
  received 200
}

# Root's capability would lift the limit.
limit_locked_memory() {
  limits=(prlimit --memlock=$((8 << 20)) setpriv --bounding-set=-ipc_lock --inh-caps=-ipc_lock)
}

writes_to_an_echo_before_reading() {
  limit_locked_memory
  serve accept=1 echo
  end connect=1 send=3000000 mark=sent receive=3000000 <"$data" >echoed &
  appears sent
  wait $!
  wait "$server"
  head -c 3000000 "$data" | cmp - echoed
}

writes_to_clients_that_have_yet_to_read() {
  limit_locked_memory
  serve accept=100 send=50000 mark=sent
  end connect=100 await=sent receive=50000 >at_clients &
  appears sent
  wait $!
  wait "$server"
  cmp "$data" at_clients
}

# pins PID OPERATOR KIB
pins() { [[ $(<"/proc/$1/status") =~ VmPin:[^0-9]*([0-9]+) ]] && test "${BASH_REMATCH[1]}" "$2" "$3"; }

falls_silent() {
  end listen mark=listening accept=40 mark=server.idle receive=2000000 mark=loaded \
    await=again accept=1 receive=300000 await=over >/dev/null &
  server=$!
  appears listening
  end connect=40 mark=client.idle await=server.idle send=2000000 \
    await=again connect=1 send=300000 await=over </dev/zero &
  appears server.idle
  local grown=$(($(<server.idle) + 256))
  eventually 300 pins "$server" -ge $grown
  appears loaded
  eventually 60 pins "$server" -le "$(<server.idle)"
  eventually 60 pins $! -le "$(<client.idle)"
  touch again
  eventually 300 pins "$server" -ge $grown
  touch over
  wait $! && wait "$server"
}

# These two give the bytes only a moment, so nothing heavy runs beside them.
start closes_and_is_terminated
start aborts_after_a_burst
finish

start exits_before_a_slow_reader
start exits_while_the_reader_pauses
start exits_before_the_reader_starts
start handles_a_signal_while_its_exit_waits
start writes_to_an_echo_before_reading
start writes_to_clients_that_have_yet_to_read
finish

start falls_silent
all_passed
