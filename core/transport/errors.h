// The failures that every backend reports, so that a program reads the same words on each.
#pragma once

#include "weir/result.h"

namespace weir::transport {

inline constexpr Error kNoDevice{
    std::errc::no_such_device,
    "no RDMA device found; load the adapter's driver and rdma_ucm, or add Soft-RoCE with "
    "'rdma link add rxe0 type rxe netdev INTERFACE'"};

inline constexpr Error kNoRoute{
    std::errc::host_unreachable,
    "no RDMA route to that address; use one that is reached through an interface in 'rdma link'"};

inline constexpr Error kNotAnRdmaAddress{
    std::errc::address_not_available,
    "no RDMA device has that address; use the wildcard, or that of an interface in 'rdma link'"};

inline constexpr Error kAddressInUse{
    std::errc::address_in_use,
    "that RDMA port is in use; stop the program that listens there, or choose another port"};

inline constexpr Error kRefused{
    std::errc::connection_refused,
    "connection refused; check that a Weir or rsockets program listens there and has room for it"};

inline constexpr Error kNoAnswer{
    std::errc::timed_out,
    "the peer does not answer; check that its host is up and that the RDMA link to it works"};

inline constexpr Error kLockedMemoryLimit{
    std::errc::not_enough_memory,
    "the locked-memory limit leaves no room for RDMA buffers; raise it with 'ulimit -l', or use "
    "smaller buffers"};

inline constexpr Error kDeviceFailed{
    std::errc::network_down,
    "the RDMA device failed or was removed; see the kernel's log, and connect again"};

inline constexpr Error kUnsupported{
    std::errc::operation_not_supported,
    "the RDMA device or this kind of queue pair lacks that operation; check the device's limits, "
    "and the service and fetch depth that the queue pair was created with"};

}  // namespace weir::transport
