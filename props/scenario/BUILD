load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_library", "weir_test")

package(default_visibility = ["//props:__subpackages__"])

exports_files(["version_1.json"])

weir_library(
    name = "scenario",
    srcs = [
        "conversation.cc",
        "conversation.h",
        "generate.cc",
        "shrink.cc",
    ],
    hdrs = [
        "dice.h",
        "fields.h",
        "generate.h",
        "scenario.h",
        "shrink.h",
    ],
    deps = [
        "//core/socket:api",
        "//props/pattern",
        "//sim:parameters",
    ],
)

weir_library(
    name = "file",
    srcs = ["file.cc"],
    hdrs = ["file.h"],
    copts = UNOPTIMISED,
    deps = [
        ":scenario",
        "//tools/bazel:fmt",
    ],
)

weir_test(
    name = "scenario_test",
    data = ["version_1.json"],
    deps = [
        ":file",
        ":scenario",
    ],
)
