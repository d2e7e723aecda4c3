load("//tools/bazel:rules.bzl", "weir_library", "weir_test")

package(default_visibility = [
    "//backends:__subpackages__",
    "//core/posix:__pkg__",
    "//props:__subpackages__",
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
