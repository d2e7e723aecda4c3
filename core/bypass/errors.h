// Why a connection has no bypass. `weir stat` shows these, so each fits in 111 bytes.
#pragma once

#include <string_view>

#include "weir/result.h"

namespace weir::bypass {

// Several errors share a code.
constexpr bool is(Error error, Error other) {
  return std::string_view(error.message()) == other.message();
}

inline constexpr Error kPeerIsElsewhere{
    std::errc::address_not_available, "the peer is not on this host; add rdma to WEIR_TRANSPORTS"};

inline constexpr Error kNoWeirAtPeer{
    std::errc::connection_refused,
    "no Weir at the peer, or it keeps to TCP; see 'weir stat' there"};

inline constexpr Error kWrongKey{
    std::errc::permission_denied,
    "the peer has another key; give both hosts the same key file, as made by 'weir key'"};

inline constexpr Error kOtherVersion{
    std::errc::protocol_not_supported,
    "the peer's Weir has another version of the bypass; install the same release at both ends"};

inline constexpr Error kBadHandshake{
    std::errc::protocol_error,
    "the peer broke off the RDMA handshake, or broke its rules; see 'weir stat' there"};

inline constexpr Error kNoDevice{
    std::errc::no_such_device,
    "no RDMA device has this end's address; connect through an interface in 'rdma link'"};

inline constexpr Error kNoRoute{std::errc::host_unreachable,
                                "no RDMA route to the peer; use an address that is reached through "
                                "an interface in 'rdma link'"};

inline constexpr Error kLoopback{std::errc::host_unreachable,
                                 "no RDMA device has a loopback address; add shm to "
                                 "WEIR_TRANSPORTS, or use the adapter's address"};

inline constexpr Error kIwarp{std::errc::operation_not_supported,
                              "an iWARP device gets no bypass, as its ports are TCP's; use RoCE, "
                              "InfiniBand or --require-rdma"};

inline constexpr Error kDeviceTooSmall{
    std::errc::no_buffer_space, "the RDMA device's queues are too short for a bypass; use another"};

inline constexpr Error kDeviceFull{
    std::errc::no_buffer_space,
    "the RDMA device has no room for another bypass; see 'rdma resource' and the kernel's log"};

inline constexpr Error kNoAccess{
    std::errc::permission_denied,
    "the kernel refused access to RDMA; check the permissions of /dev/infiniband"};

inline constexpr Error kSilentHost{
    std::errc::timed_out,
    "the peer does not answer by RDMA; check its adapter and the path to it with 'rping'"};

inline constexpr Error kPortTaken{
    std::errc::address_in_use,
    "another program has the RDMA port with this end's number; see 'rdma resource show cm_id'"};

inline constexpr Error kPortTakenAtPeer{
    std::errc::address_in_use,
    "another program has the peer's RDMA port; see 'rdma resource show cm_id' there"};

inline constexpr Error kNoLockedMemory{
    std::errc::not_enough_memory,
    "no locked memory is left for a bypass; raise the limit with 'ulimit -l'"};

inline constexpr Error kNoLockedMemoryAtPeer{
    std::errc::not_enough_memory,
    "the peer has no locked memory left for a bypass; raise 'ulimit -l' there"};

inline constexpr Error kPeerDeviceFailed{
    std::errc::network_down,
    "the peer's RDMA device cannot take a bypass; see 'weir stat' and the kernel's log there"};

inline constexpr Error kNoMemory{std::errc::not_enough_memory,
                                 "no memory is left for a bypass's rings; free some"};

}  // namespace weir::bypass
