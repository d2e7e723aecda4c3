load("//tools/bazel:rules.bzl", "weir_library", "weir_test")

weir_library(
    name = "settings",
    srcs = [
        "log.cc",
        "rules.cc",
        "settings.cc",
    ],
    hdrs = [
        "log.h",
        "rules.h",
        "settings.h",
    ],
    visibility = [
        "//core/posix:__pkg__",
        "//props:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//core/settings:units",
        "//core/socket:api",
        "//tools/bazel:fmt",
    ],
)

weir_test(
    name = "settings_test",
    deps = [":settings"],
)

weir_library(
    name = "units",
    srcs = ["units.cc"],
    hdrs = ["units.h"],
    visibility = [
        "//props:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//core/socket:api",
        "//tools/bazel:fmt",
    ],
)

weir_test(
    name = "units_test",
    deps = [":units"],
)
