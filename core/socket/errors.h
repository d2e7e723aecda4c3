// The socket layer's own failures.
#pragma once

#include "weir/result.h"

namespace weir::sockets {

inline constexpr Error kNotOpen{
    std::errc::bad_file_descriptor,
    "the socket is not open; it was closed, or belongs to the parent process"};

inline constexpr Error kExiting{std::errc::operation_canceled,
                                "the process is exiting, and opens no more sockets"};

inline constexpr Error kNotConnected{std::errc::not_connected,
                                     "the socket is still connecting; wait until it is writable"};

inline constexpr Error kWouldBlock{std::errc::operation_would_block,
                                   "the socket is not ready; wait for it, and try again"};

inline constexpr Error kInterrupted{std::errc::interrupted, "a signal came first; try again"};

inline constexpr Error kConnectTimedOut{
    std::errc::timed_out,
    "the connection was not made in time; check that the peer is up, or allow longer"};

inline constexpr Error kNoThread{
    std::errc::resource_unavailable_try_again,
    "Weir's threads could not start; raise the limit on processes with 'ulimit -u'"};

inline constexpr Error kQueuesTooSmall{
    std::errc::no_buffer_space,
    "the RDMA device's queues hold fewer than 8 requests; use another device"};

inline constexpr Error kNoIomapSlot{
    std::errc::not_enough_memory,
    "the peer has no slot for another mapping; have it raise RDMA_IOMAPSIZE before it connects"};

inline constexpr Error kBadMapping{
    std::errc::invalid_argument,
    "a mapping's size is impossible; choose from 1 byte to just under 4 GiB"};

inline constexpr Error kNotMapped{
    std::errc::invalid_argument,
    "that memory is not mapped; give the address and size that riomap was given"};

}  // namespace weir::sockets
