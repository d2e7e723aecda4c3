load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_binary")

# The driver behind tools/compare.
weir_binary(
    name = "compare",
    testonly = True,
    srcs = [
        "api.cc",
        "local.cc",
        "main.cc",
        "native.cc",
        "places.h",
        "simulated.cc",
        "sockets.cc",
        "wake_up.cc",
        "workloads.cc",
        "workloads.h",
    ],
    copts = UNOPTIMISED,
    linkopts = ["-pthread"],
    deps = [
        "//backends/linux:child",
        "//tools/bazel:fmt",
        "//tools/bench/harness:report",
        "//tools/model/plot",
    ],
)
