load("//tools/bazel:rules.bzl", "weir_library")

# Always linked, because libsystemc has a `main` of its own that would run no test and pass.
weir_library(
    name = "main",
    testonly = True,
    srcs = ["main.cc"],
    visibility = ["//:__subpackages__"],
    deps = ["//tools/bazel:gtest"],
    alwayslink = True,
)
