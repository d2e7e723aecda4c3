load("//tools/bazel:rules.bzl", "weir_library")

package(default_visibility = ["//props:__subpackages__"])

weir_library(
    name = "run",
    hdrs = ["run.h"],
    deps = ["//props/checkers:findings"],
)

weir_library(
    name = "testbed",
    srcs = ["testbed.cc"],
    hdrs = ["testbed.h"],
    deps = [
        ":run",
        "//backends/sim:simulation",
        "//core/socket",
        "//props/checkers",
    ],
)

weir_library(
    name = "simulate",
    srcs = [
        "actor.cc",
        "actor.h",
        "meeting.cc",
        "meeting.h",
        "simulate.cc",
    ],
    hdrs = ["simulate.h"],
    deps = [
        ":testbed",
        "//props/bypass:play",
        "//props/scenario",
    ],
)
