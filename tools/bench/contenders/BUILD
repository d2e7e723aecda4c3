load("//tools/bazel:rules.bzl", "weir_binary", "weir_library")

# The programs that tools/compare measures.
package(default_testonly = True)

weir_library(
    name = "ends",
    hdrs = [
        "bare_end.h",
        "program.h",
    ],
    deps = ["//tools/bench/harness"],
)

weir_library(
    name = "native",
    srcs = ["native.cc"],
    hdrs = ["native.h"],
    deps = [
        ":ends",
        "//props/stand_in",
    ],
)

weir_binary(
    name = "native_weir",
    srcs = ["native_weir.cc"],
    deps = [
        ":native",
        "//backends/verbs",
        "//tools/bench/harness:weir_end",
    ],
)

weir_library(
    name = "native_rsocket",
    srcs = ["native_rsocket.cc"],
    deps = [":native"],
    alwayslink = True,
)

weir_binary(
    name = "native_weir_rsocket",
    deps = [
        ":native_rsocket",
        "//tools/rsocket",
    ],
)

weir_binary(
    name = "native_rsockets",
    deps = [
        ":native_rsocket",
        "//props/stand_in:rsockets",
    ],
)

weir_binary(
    name = "native_floor",
    srcs = ["native_floor.cc"],
    deps = [":native"],
)

weir_binary(
    name = "local",
    srcs = [
        "bare_rings.h",
        "local_main.cc",
    ],
    deps = [
        ":ends",
        "//backends/linux:child",
        "//backends/verbs",
        "//tools/bench/harness:weir_end",
    ],
)

weir_binary(
    name = "posix",
    srcs = ["posix_main.cc"],
    deps = [":ends"],
)

weir_binary(
    name = "simulated",
    srcs = ["simulated_main.cc"],
    deps = [
        ":ends",
        "//backends/sim:rig",
        "//tools/bench/harness:weir_end",
        "//tools/cli:simulated_pair",
    ],
)
