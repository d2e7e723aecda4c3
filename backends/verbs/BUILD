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
        "device.cc",
        "device.h",
        "endpoint.h",
        "failures.cc",
        "failures.h",
        "page_pool.cc",
        "page_pool.h",
        "posting.h",
        "queue_pair.cc",
        "queue_pair.h",
        "queues.cc",
        "queues.h",
        "region.cc",
        "region.h",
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
    hdrs = ["process.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":api",
        ":transport",
        "//backends/linux:runtime",
        "//backends/linux/status",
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
