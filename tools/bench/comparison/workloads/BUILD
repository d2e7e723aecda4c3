load("//tools/bazel:rules.bzl", "weir_library", "weir_test")

package(default_visibility = ["//tools/bench/comparison:__subpackages__"])

weir_library(
    name = "workloads",
    srcs = [
        "pattern.cc",
        "trial.cc",
        "two_ends.cc",
    ],
    hdrs = [
        "end.h",
        "one_thread.h",
        "passes.h",
        "pattern.h",
        "trial.h",
        "two_ends.h",
    ],
    deps = ["//tools/bazel:fmt"],
)

weir_test(
    name = "workloads_test",
    deps = [":workloads"],
)
