load("//tools/bazel:rules.bzl", "weir_binary")

# Both are plain POSIX programs, to be run under a preload.

weir_binary(
    name = "crowd",
    srcs = ["crowd.cc"],
    deps = [
        "//backends/linux:child",
        "//tools/bench/harness",
    ],
)

weir_binary(
    name = "calls",
    srcs = ["calls.cc"],
    deps = ["//tools/bench/harness"],
)
