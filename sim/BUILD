load("//tools/bazel:rules.bzl", "weir_library")

# What goes into a run and comes out of it. Plain data, with no SystemC.
weir_library(
    name = "parameters",
    hdrs = [
        "adversity.h",
        "counters.h",
        "observer.h",
        "profile.h",
    ],
    visibility = ["//backends/sim:__pkg__"],
)
