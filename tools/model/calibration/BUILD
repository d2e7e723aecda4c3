load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_binary", "weir_library", "weir_test")

genrule(
    name = "measurements",
    srcs = ["measurements.csv"],
    outs = ["measurements.inc"],
    cmd = """sed '1d; s/.*/"&",/' $< >$@""",
)

# perftest on the model, and its figures beside published ones.
weir_library(
    name = "calibration",
    srcs = [
        "measurements.inc",
        "perftest.cc",
        "validate.cc",
    ],
    hdrs = [
        "perftest.h",
        "validate.h",
    ],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//backends/sim:rig",
        "//sim:parameters",
        "//tools/bazel:fmt",
    ],
)

weir_library(
    name = "reports",
    srcs = ["reports.cc"],
    hdrs = ["reports.h"],
    copts = UNOPTIMISED,
    visibility = ["//tools:__subpackages__"],
    deps = [
        ":calibration",
        "//tools/bazel:fmt",
        "//tools/model/plot",
    ],
)

weir_library(
    name = "least_squares",
    srcs = ["fit.cc"],
    hdrs = ["fit.h"],
    deps = [":calibration"],
)

# Prints a profile with its fitted parameters fitted again.
weir_binary(
    name = "fit",
    srcs = ["fit_main.cc"],
    deps = [
        ":least_squares",
        "//tools/bazel:fmt",
    ],
)

weir_test(
    name = "calibration_test",
    deps = [
        ":calibration",
        ":least_squares",
    ],
)
