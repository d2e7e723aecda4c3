load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_binary")

# The driver behind tools/compare.
weir_binary(
    name = "compare",
    testonly = True,
    srcs = [
        "local.cc",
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
        "//backends/linux:child",
        "//tools/bench/harness:report",
        "//tools/model/plot",
    ],
)
