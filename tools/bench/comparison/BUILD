load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_binary", "weir_library", "weir_test")

# The driver behind tools/compare. The programs that it measures are in contenders.
package(default_testonly = True)

weir_library(
    name = "report",
    srcs = [
        "command.cc",
        "report.cc",
    ],
    hdrs = [
        "command.h",
        "report.h",
    ],
    copts = UNOPTIMISED,
    deps = [
        "//tools/bazel:fmt",
        "//tools/bench/comparison/workloads",
    ],
)

weir_binary(
    name = "compare",
    srcs = [
        "main.cc",
        "native.cc",
        "places.h",
        "simulated.cc",
        "sockets.cc",
        "wake_up.cc",
    ],
    copts = UNOPTIMISED,
    linkopts = ["-pthread"],
    deps = [
        ":report",
        "//tools/model/plot",
    ],
)

weir_test(
    name = "report_test",
    deps = [":report"],
)
