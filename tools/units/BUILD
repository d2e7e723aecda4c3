load("//tools/bazel:rules.bzl", "weir_library", "weir_test")
load("//tools/testing:fuzz.bzl", "weir_fuzz_test")

weir_library(
    name = "units",
    srcs = ["units.cc"],
    hdrs = ["units.h"],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//core/socket:api",
        "//tools/bazel:fmt",
    ],
)

weir_test(
    name = "units_test",
    deps = [":units"],
)

weir_fuzz_test(
    name = "units_fuzz",
    deps = [":units"],
)
