# shellcheck shell=bash
# Packet loss for a job of tools/vm. Source it.

# Makes each direction lose that percentage of its packets. It may be called again with another.
# Servers stay at 192.0.2.1, and whoever connects to them does so from 192.0.2.2.
lose_packets() {
  [[ -e /sys/class/net/near ]] || split_network
  tc qdisc replace dev near root netem loss "$1%"
  tc qdisc replace dev far root netem loss "$1%"
}

# The times so far that either device found a gap in the sequence, or waited in vain for an ACK.
retransmissions() {
  local counters=(/sys/class/infiniband/*/ports/1/hw_counters/{rcvd_seq_err,completer_retry_err})
  awk '{ sum += $1 } END { print sum }' "${counters[@]}"
}

# A device that talks to itself passes no queueing discipline, so use two, on a virtual cable.
split_network() {
  rdma link delete rxe0
  ip link delete d0
  ip link add near mtu 9000 type veth peer name far mtu 9000

  # Both addresses are this machine's. Its own packets must meet table 10 before the local one.
  if [[ -n $(ip rule list preference 0) ]]; then
    ip rule add preference 10 iif lo table 10
    ip rule add preference 100 table local
    ip rule delete preference 0
  fi
  attach_cable_end rxe0 near 192.0.2.1 far 192.0.2.2
  attach_cable_end rxe1 far 192.0.2.2 near 192.0.2.1

  local port tries=100
  for port in /sys/class/infiniband/rxe{0,1}/ports/1; do
    until grep -qs ACTIVE "$port/state" && grep -qs ffff:c000 "$port"/gids/[0-3]; do
      ((tries-- > 0)) || { echo "$port did not come up" >&2 && return 1; }
      sleep 0.1
    done
  done
}

attach_cable_end() {
  local device=$1 link=$2 address=$3 other_link=$4 other_address=$5
  ip address add "$address/24" dev "$link"
  ip link set "$link" up
  echo 1 >"/proc/sys/net/ipv4/conf/$link/accept_local"
  ip route add "$other_address" dev "$link" src "$address" table 10
  ip neighbour replace "$other_address" dev "$link" lladdr "$(<"/sys/class/net/$other_link/address")"
  rdma link add "$device" type rxe netdev "$link"
}
