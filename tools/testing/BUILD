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

weir_library(
    name = "fuzz",
    testonly = True,
    srcs = ["fuzz_seeds.cc"],
    hdrs = ["fuzz.h"],
    copts = UNOPTIMISED,
    visibility = ["//:__subpackages__"],
    deps = [
        "//core/transport:assert",
        "//tools/bazel:gtest",
    ],
    alwayslink = True,
)
