load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_library")

weir_library(
    name = "shell",
    testonly = True,
    srcs = ["shell.cc"],
    hdrs = ["shell.h"],
    copts = UNOPTIMISED,
    visibility = [
        "//props:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//backends/linux:child",
        "//tools/bazel:gtest",
    ],
)
