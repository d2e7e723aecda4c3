load("//tools/bazel:rules.bzl", "weir_binary", "weir_library", "weir_test")

weir_library(
    name = "shout",
    srcs = ["shout.cc"],
    hdrs = ["shout.h"],
    deps = ["//core/socket:api"],
)

weir_binary(
    name = "shout_simulated",
    srcs = ["simulated_main.cc"],
    deps = [
        ":shout",
        "//backends/sim:world",
    ],
)

weir_binary(
    name = "shout_verbs",
    srcs = ["verbs_main.cc"],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":shout",
        "//backends/verbs",
    ],
)

weir_test(
    name = "shout_test",
    deps = [
        ":shout",
        "//backends/sim:world",
    ],
)
