load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_library", "weir_test")

package(default_visibility = ["//tools/cli:__pkg__"])

weir_library(
    name = "study",
    srcs = [
        "explain.cc",
        "figures.cc",
        "posting.cc",
        "queues.cc",
        "render.cc",
        "traffic.cc",
        "validation_page.cc",
    ],
    hdrs = [
        "explain.h",
        "figures.h",
        "render.h",
        "study.h",
        "traffic.h",
        "validation_page.h",
    ],
    copts = UNOPTIMISED,
    deps = [
        "//backends/sim:cluster",
        "//backends/sim:rig",
        "//core/settings:units",
        "//sim:parameters",
        "//tools/bazel:fmt",
        "//tools/bench/harness:weir_bench",
        "//tools/cli:simulated_pair",
        "//tools/model/calibration",
        "//tools/model/calibration:reports",
        "//tools/model/plot",
    ],
)

weir_test(
    name = "study_test",
    data = ["//tools/cli:weir"],
    deps = [
        ":study",
        "//props/testing:shell",
    ],
)
