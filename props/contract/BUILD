load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_binary", "weir_library", "weir_test")

# One test for each promise in the headers of core/transport, for any backend.
weir_library(
    name = "suite",
    testonly = True,
    srcs = [
        "completion_queue_test.cc",
        "connection_test.cc",
        "data_test.cc",
        "events_test.cc",
        "failure_test.cc",
        "fetch_test.cc",
        "fixture.cc",
        "fixture.h",
        "runtime_test.cc",
        "unreliable_test.cc",
    ],
    hdrs = ["testbed.h"],
    copts = UNOPTIMISED,
    deps = [
        "//core/transport",
        "//props/pattern",
        "//tools/bazel:gtest",
    ],
    alwayslink = True,
)

weir_test(
    name = "simulator_test",
    srcs = ["on_simulator.cc"],
    deps = [
        ":suite",
        "//backends/sim:simulation",
    ],
)

weir_library(
    name = "this_host",
    testonly = True,
    hdrs = ["this_host.h"],
    deps = [
        ":suite",
        "//backends/linux:runtime",
        "//backends/verbs:transport",
    ],
)

weir_test(
    name = "stand_in_test",
    size = "medium",
    srcs = ["on_stand_in.cc"],
    tags = ["threads"],
    deps = [
        ":this_host",
        "//props/stand_in",
    ],
)

weir_test(
    name = "shared_memory_test",
    srcs = ["on_shared_memory.cc"],
    tags = ["threads"],
    deps = [
        ":suite",
        "//backends/linux:runtime",
        "//backends/shm",
    ],
)

# bazel run //props/contract:adapter -- ADDRESS
weir_binary(
    name = "adapter",
    testonly = True,
    srcs = ["on_adapter.cc"],
    copts = UNOPTIMISED,
    deps = [":this_host"],
)
