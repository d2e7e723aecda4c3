load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_library")

# Always linked, because libsystemc has a `main` of its own that would run no test and pass.
weir_library(
    name = "main",
    testonly = True,
    srcs = ["main.cc"],
    visibility = ["//:__subpackages__"],
    deps = ["//tools/bazel:gtest"],
    alwayslink = True,
)

weir_library(
    name = "shell",
    testonly = True,
    srcs = ["shell.cc"],
    hdrs = ["shell.h"],
    copts = UNOPTIMISED,
    visibility = ["//:__subpackages__"],
    deps = ["//tools/bazel:gtest"],
)
