load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_library", "weir_test")

# What every benchmark is made of. The programs that tools/compare measures are in ../contenders,
# its driver is in ../compare, and ../scale has the costs of many connections and of the preload.
package(default_visibility = ["//tools/bench:__subpackages__"])

# It knows nothing of Weir, so any contender can link it.
weir_library(
    name = "harness",
    srcs = [
        "bursts.cc",
        "rounds.cc",
        "trial.cc",
        "two_ends.cc",
    ],
    hdrs = [
        "bursts.h",
        "end.h",
        "one_thread.h",
        "posix.h",
        "rounds.h",
        "times.h",
        "trial.h",
        "two_ends.h",
    ],
    deps = [
        "//props/pattern",
        "//tools/bazel:fmt",
    ],
)

weir_library(
    name = "weir_end",
    hdrs = ["weir_end.h"],
    deps = [
        ":harness",
        "//core/socket:api",
    ],
)

weir_library(
    name = "weir_bench",
    srcs = ["weir_bench.cc"],
    hdrs = ["weir_bench.h"],
    visibility = ["//tools:__subpackages__"],
    deps = [":weir_end"],
)

weir_library(
    name = "report",
    srcs = [
        "bypass_log.cc",
        "report.cc",
    ],
    hdrs = [
        "bypass_log.h",
        "report.h",
    ],
    copts = UNOPTIMISED,
    deps = [":harness"],
)

weir_test(
    name = "harness_test",
    srcs = [
        "bypass_log_test.cc",
        "report_test.cc",
        "weir_bench_test.cc",
        "workloads_test.cc",
    ],
    deps = [
        ":report",
        ":weir_bench",
        "//tools/cli:simulated_pair",
    ],
)
