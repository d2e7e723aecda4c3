load("//tools/bazel:rules.bzl", "weir_library", "weir_test")

weir_library(
    name = "key_value",
    srcs = ["key_value.cc"],
    hdrs = ["key_value.h"],
    deps = ["//core/socket:api"],
)

weir_test(
    name = "key_value_test",
    deps = [
        ":key_value",
        "//backends/sim:world",
    ],
)
