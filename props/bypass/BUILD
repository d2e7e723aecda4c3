load("//tools/bazel:rules.bzl", "weir_library", "weir_test")

package(default_visibility = ["//props:__subpackages__"])

weir_library(
    name = "alarm",
    hdrs = ["alarm.h"],
    deps = [
        "//core/socket",
        "//core/transport",
    ],
)

weir_test(
    name = "threads_test",
    tags = ["threads"],
    deps = [
        ":alarm",
        "//backends/linux:runtime",
        "//backends/verbs:transport",
        "//core/bypass:rdma",
        "//props/pattern",
        "//props/stand_in",
        "//props/stand_in:expect_carried",
    ],
)
