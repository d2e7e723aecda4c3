load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_library")

weir_library(
    name = "shell",
    testonly = True,
    srcs = ["shell.cc"],
    hdrs = ["shell.h"],
    copts = UNOPTIMISED,
    visibility = ["//:__subpackages__"],
    deps = ["//tools/bazel:gtest"],
)
