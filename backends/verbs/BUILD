load("//tools/bazel:rules.bzl", "HOT", "UNOPTIMISED", "weir_binary", "weir_library")

filegroup(
    name = "public_headers",
    srcs = glob(["include/weir/*.h"]),
    visibility = ["//tools:__subpackages__"],
)

weir_library(
    name = "handles",
    hdrs = ["handles.h"],
    visibility = ["//tools/cli:__pkg__"],
    deps = ["//tools/bazel:rdma_core"],
)

weir_library(
    name = "transport",
    srcs = [
        "acceptor.cc",
        "acceptor.h",
        "completion_queue.cc",
        "completion_queue.h",
        "connection_manager.cc",
        "connection_manager.h",
        "device.cc",
        "device.h",
        "devices.cc",
        "devices.h",
        "driver.cc",
        "driver.h",
        "endpoint.h",
        "event_sources.cc",
        "event_sources.h",
        "failures.cc",
        "failures.h",
        "inline_limits.h",
        "page_pool.cc",
        "page_pool.h",
        "placement.h",
        "posting.h",
        "queue_pair.cc",
        "queue_pair.h",
        "queues.cc",
        "queues.h",
        "region.cc",
        "region.h",
        "transitions.cc",
        "transitions.h",
        "transport.cc",
    ],
    hdrs = ["transport.h"],
    copts = HOT,
    visibility = [
        "//props:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":handles",
        "//backends/linux:locked_memory",
        "//backends/linux:runtime",
        "//core/transport",
        "//core/transport:path",
        "//tools/bazel:rdma_core",
    ],
)

weir_library(
    name = "api",
    hdrs = [":public_headers"],
    strip_include_prefix = "include",
    deps = ["//core/socket:api"],
)

# verbs_stack(): what a program links to run on real adapters.
weir_library(
    name = "verbs",
    srcs = ["process.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":api",
        ":transport",
        "//backends/linux:lost_bytes",
        "//backends/linux:runtime",
        "//backends/linux/status",
        "//backends/shm",
        "//core/socket",
    ],
    alwayslink = True,
)

# Not a Bazel test, because it needs the guest.
weir_binary(
    name = "process_test",
    testonly = True,
    srcs = ["process_test.cc"],
    copts = UNOPTIMISED,
    deps = [
        ":verbs",
        "//backends/linux:child",
        "//backends/linux:locked_memory",
        "//tools/bazel:test_main",
    ],
)
