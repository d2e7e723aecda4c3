load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_library", "weir_test")

weir_library(
    name = "pair",
    testonly = True,
    srcs = ["pair.cc"],
    hdrs = ["pair.h"],
    copts = UNOPTIMISED,
    visibility = ["//props/parsers:__pkg__"],
    deps = [
        "//backends/shm",
        "//core/protocol",
    ],
)

weir_library(
    name = "raw_peer",
    testonly = True,
    srcs = ["raw_peer.cc"],
    hdrs = ["raw_peer.h"],
    copts = UNOPTIMISED,
    visibility = ["//props/parsers:__pkg__"],
    deps = [
        "//backends/shm",
        "//core/protocol",
    ],
)

weir_library(
    name = "host",
    testonly = True,
    hdrs = ["host.h"],
    visibility = ["//core/socket:__pkg__"],
    deps = [
        "//backends/linux:runtime",
        "//backends/shm",
        "//core/socket",
        "//props/pattern",
    ],
)

weir_test(
    name = "model_test",
    size = "medium",
    deps = [
        ":pair",
        "//props:property",
        "//props/pattern",
        "//props/scenario",
        "//tools/bazel:rapidcheck",
    ],
)

weir_test(
    name = "hostile_test",
    size = "medium",
    tags = ["threads"],
    deps = [
        ":host",
        ":raw_peer",
    ],
)

weir_test(
    name = "process_test",
    size = "medium",
    tags = ["threads"],
    deps = [
        ":host",
        "//backends/linux:child",
        "//backends/verbs",
    ],
)

weir_test(
    name = "cost_test",
    size = "medium",
    # A sanitizer has a heap, system calls and an address space of its own.
    tags = ["no-sanitizer"],
    deps = [
        ":host",
        "//backends/linux:child",
    ],
)
