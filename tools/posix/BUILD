load("//tools/bazel:rules.bzl", "weir_library")

weir_library(
    name = "posix",
    hdrs = [
        "calls.h",
        "rdma.h",
    ],
    visibility = ["//tools:__subpackages__"],
    deps = ["//core/socket"],
)
