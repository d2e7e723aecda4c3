load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_library")

weir_library(
    name = "model",
    testonly = True,
    srcs = [
        "operation.cc",
        "reference.cc",
        "subject.cc",
    ],
    hdrs = [
        "operation.h",
        "reference.h",
        "subject.h",
    ],
    copts = UNOPTIMISED,
    visibility = ["//props:__pkg__"],
    deps = [
        "//props/run:testbed",
        "//tools/bazel:fmt",
    ],
)
