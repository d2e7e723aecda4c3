load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_binary", "weir_library", "weir_test")

weir_library(
    name = "crowd",
    srcs = ["crowd.cc"],
    hdrs = ["crowd.h"],
    copts = UNOPTIMISED,
    deps = [
        "//backends/sim:cluster",
        "//tools/bazel:fmt",
        "//tools/bench/harness:weir_end",
    ],
)

weir_binary(
    name = "scale",
    srcs = ["main.cc"],
    copts = UNOPTIMISED,
    deps = [
        ":crowd",
        "//core/settings:units",
        "//tools/bazel:fmt",
        "//tools/model/plot",
    ],
)

weir_test(
    name = "crowd_test",
    deps = [":crowd"],
)
