load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_library", "weir_test")

weir_library(
    name = "plot",
    srcs = [
        "gnuplot.cc",
        "markup.cc",
        "page.cc",
        "plot.cc",
    ],
    hdrs = [
        "gnuplot.h",
        "markup.h",
        "page.h",
        "plot.h",
    ],
    copts = UNOPTIMISED,
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//backends/linux:child",
        "//core/settings:units",
        "//tools/bazel:fmt",
    ],
)

weir_test(
    name = "plot_test",
    deps = [
        ":plot",
        "//props/testing:shell",
    ],
)
