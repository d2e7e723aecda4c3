load("//tools/bazel:rules.bzl", "weir_binary")

# Both are plain POSIX programs, to be run under a preload.

weir_binary(
    name = "crowd",
    srcs = [
        "crowd.cc",
        "plain.h",
    ],
    deps = ["//tools/bazel:fmt"],
)

weir_binary(
    name = "calls",
    srcs = [
        "calls.cc",
        "plain.h",
    ],
    deps = ["//tools/bazel:fmt"],
)
