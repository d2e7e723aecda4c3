load("//tools/bazel:rules.bzl", "weir_library", "weir_test")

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
        "tables.h",
    ],
    hdrs = [
        "bounds.h",
        "expect.h",
        "search.h",
    ],
    deps = [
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

weir_test(
    name = "deep_test",
    size = "large",
    tags = ["manual"],
    deps = [":search"],
)
