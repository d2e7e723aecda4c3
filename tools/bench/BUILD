load("//tools/bazel:rules.bzl", "weir_library", "weir_test")

package(default_visibility = ["//tools:__subpackages__"])

weir_library(
    name = "benchmark",
    srcs = ["benchmark.cc"],
    hdrs = ["benchmark.h"],
    deps = [
        "//core/socket:api",
        "//props/pattern",
    ],
)

weir_test(
    name = "benchmark_test",
    deps = [
        ":benchmark",
        "//backends/sim:world",
    ],
)
