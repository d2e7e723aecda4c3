load("//tools/bazel:rules.bzl", "weir_library", "weir_test")

package(default_visibility = ["//props:__subpackages__"])

weir_library(
    name = "campaign",
    srcs = [
        "apart.cc",
        "campaign.cc",
        "process.cc",
        "process.h",
    ],
    hdrs = [
        "apart.h",
        "campaign.h",
        "fuzz.h",
    ],
    deps = [
        "//backends/linux:child",
        "//props/run",
        "//props/scenario",
        "//props/scenario:file",
        "//tools/bazel:fmt",
    ],
)

# What `weir fuzz` and `weir replay` do.
weir_library(
    name = "fuzz",
    srcs = [
        "fuzz.cc",
        "replay.cc",
    ],
    hdrs = [
        "fuzz.h",
        "replay.h",
    ],
    visibility = [
        "//props:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":campaign",
        "//props/run:simulate",
        "//props/scenario:file",
    ],
)

weir_test(
    name = "fuzz_test",
    size = "medium",
    data = ["//props/scenario:version_1.json"],
    deps = [
        ":campaign",
        ":fuzz",
        "//core/transport:assert",
        "//props/scenario:file",
    ],
)
