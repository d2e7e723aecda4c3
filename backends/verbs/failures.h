// Turns what rdma-core reports into Weir's errors.
#pragma once

#include <rdma/rdma_cma.h>

#include "core/transport/events.h"
#include "weir/result.h"

namespace weir::verbs {

// For a call that failed with errno `number`. Causes that any call can meet have their own words;
// the rest get `otherwise`.
Error failure(int number, Error otherwise);

// The same for a call that pins memory: one that makes a queue or registers a region.
Error pinning_failure(int number, Error otherwise);

// For rdma_connect, in which Soft-iWARP makes the whole TCP connection.
Error connect_failure(int number);

// For an event of the connection manager that reports a failure.
Error failure(rdma_cm_event_type event, int status);

inline transport::Event failed(transport::EndpointId endpoint, Error error) {
  return {.kind = transport::EventKind::kFailed, .endpoint = endpoint, .error = error};
}

inline constexpr Error kSetUpFailed{
    std::errc::connection_aborted,
    "the RDMA connection broke during set-up; check the peer and the link, and connect again"};

}  // namespace weir::verbs
