load("//tools/bazel:rules.bzl", "weir_library", "weir_test")

weir_library(
    name = "settings",
    srcs = [
        "key.cc",
        "log.cc",
        "rules.cc",
        "settings.cc",
    ],
    hdrs = [
        "key.h",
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
        "//tools/bazel:fmt_headers",
    ],
)

weir_test(
    name = "settings_test",
    srcs = [
        "key_test.cc",
        "settings_test.cc",
    ],
    deps = [":settings"],
)

weir_library(
    name = "units",
    srcs = ["units.cc"],
    hdrs = ["units.h"],
    # As //tools/bazel:fmt_headers, but its many users need not pay for that.
    local_defines = ["FMT_HEADER_ONLY"],
    visibility = [
        "//props:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = ["//core/socket:api"],
)

weir_test(
    name = "units_test",
    deps = [":units"],
)
