// The ways in which a stream ends badly.
#pragma once

#include "weir/result.h"

namespace weir::protocol {

inline constexpr Error kReset{
    std::errc::connection_reset,
    "the peer reset the connection or died, so bytes may be lost; check the program at that end"};

inline constexpr Error kAborted{std::errc::connection_aborted, "the connection was aborted"};

inline constexpr Error kPeerClosed{
    std::errc::broken_pipe,
    "the peer closed the connection before it had all the bytes; check the program at that end"};

inline constexpr Error kOutputEnded{std::errc::broken_pipe,
                                    "the socket was shut down for sending; send before shutdown"};

inline constexpr Error kUnacknowledged{
    std::errc::connection_reset,
    "the connection ended before the peer acknowledged all the bytes; check that it has them"};

inline constexpr Error kLocalFault{
    std::errc::io_error, "the RDMA adapter failed a request; see the kernel's log for its reason"};

inline constexpr Error kUnknownVersion{
    std::errc::not_supported,
    "the peer does not speak version 1 of the rsockets protocol; check the address and port"};

inline constexpr Error kUnmapped{
    std::errc::invalid_argument,
    "the peer has mapped no memory at that offset; have it call riomap first"};

inline constexpr Error kNoMappings{
    std::errc::operation_not_supported,
    "a loopback connection has no riomap or riowrite; send the bytes, or use an adapter's address"};

// Violations. Each ends that connection and nothing else.

inline constexpr Error kBadGreeting{
    std::errc::protocol_error,
    "the peer offered no credit, table or buffer; check that it is a Weir or rsockets program"};

inline constexpr Error kBadMessage{std::errc::protocol_error,
                                   "the peer sent an unknown message; report it to its authors"};

inline constexpr Error kBadCount{
    std::errc::protocol_error,
    "the peer announced bytes that fit no advertised buffer; report it to its authors"};

inline constexpr Error kBadCursor{
    std::errc::protocol_error,
    "the peer put an impossible count in shared memory; check the program at that end"};

inline constexpr Error kCreditOverrun{std::errc::protocol_error,
                                      "the peer sent without credit; report it to its authors"};

inline constexpr Error kBadCredit{std::errc::protocol_error,
                                  "the peer took credit back; report it to its authors"};

inline constexpr Error kBadEntry{
    std::errc::protocol_error,
    "the peer advertised an unusable buffer, or one with no slot; report it to its authors"};

inline constexpr Error kBadRecall{
    std::errc::protocol_error,
    "the peer recalled or returned buffers out of turn; report it to its authors"};

inline constexpr Error kBadAccess{
    std::errc::protocol_error,
    "the peer misused RDMA memory or withdrew a buffer; check the program at that end"};

}  // namespace weir::protocol
