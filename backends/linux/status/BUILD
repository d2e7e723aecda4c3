load("//tools/bazel:rules.bzl", "weir_library", "weir_test")

package(default_visibility = [
    "//backends/verbs:__pkg__",
    "//tools:__subpackages__",
])

weir_library(
    name = "status",
    srcs = [
        "entry.cc",
        "listing.cc",
        "segment.h",
        "tcp_figures.cc",
        "tcp_figures.h",
    ],
    hdrs = [
        "description.h",
        "directory.h",
        "entry.h",
        "listing.h",
    ],
    deps = [
        "//core/transport:gauges",
        "//core/transport:values",
    ],
)

weir_test(
    name = "status_test",
    deps = [":status"],
)
