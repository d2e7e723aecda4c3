load("//tools/bazel:rules.bzl", "weir_library", "weir_test")

weir_library(
    name = "tables",
    testonly = True,
    hdrs = ["tables.h"],
)

weir_library(
    name = "search",
    testonly = True,
    srcs = [
        "adapter.cc",
        "adapter.h",
        "choices.h",
        "end.cc",
        "end.h",
        "memory.h",
        "rules.cc",
        "rules.h",
        "search.cc",
    ],
    hdrs = [
        "bounds.h",
        "expect.h",
        "search.h",
    ],
    deps = [
        ":tables",
        "//core/protocol",
        "//core/transport",
        "//core/transport:assert",
    ],
)

weir_test(
    name = "exhaustive_test",
    size = "medium",
    deps = [":search"],
)

weir_library(
    name = "switch_search",
    testonly = True,
    srcs = [
        "switch_search.cc",
        "switch_world.cc",
    ],
    hdrs = [
        "switch_search.h",
        "switch_world.h",
    ],
    deps = [
        ":tables",
        "//core/protocol:switch",
        "//tools/bazel:gtest",
    ],
)

weir_test(
    name = "switch_test",
    size = "medium",
    deps = [":switch_search"],
)

weir_test(
    name = "deep_test",
    size = "large",
    tags = ["manual"],
    deps = [
        ":search",
        ":switch_search",
    ],
)
