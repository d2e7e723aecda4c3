load("//tools/bazel:rules.bzl", "weir_library", "weir_test")

weir_library(
    name = "pattern",
    srcs = ["pattern.cc"],
    hdrs = ["pattern.h"],
    visibility = [
        "//props:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = ["//core/transport:assert"],
)

weir_test(
    name = "pattern_test",
    deps = [":pattern"],
)
