load("//tools/bazel:rules.bzl", "weir_library", "weir_test")

package(default_visibility = ["//tools:__subpackages__"])

weir_library(
    name = "benchmark",
    srcs = ["benchmark.cc"],
    hdrs = ["benchmark.h"],
    deps = [
        ":pattern",
        "//core/socket:api",
    ],
)

weir_library(
    name = "pattern",
    srcs = ["pattern.cc"],
    hdrs = ["pattern.h"],
    deps = ["//core/socket:api"],
)

weir_test(
    name = "benchmark_test",
    deps = [
        ":benchmark",
        "//backends/sim:world",
    ],
)
