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
        "tcp_pair.cc",
    ],
    hdrs = [
        "description.h",
        "directory.h",
        "entry.h",
        "listing.h",
        "tcp_pair.h",
    ],
    deps = [
        "//backends/linux:tcp_diag",
        "//core/transport:gauges",
        "//core/transport:values",
    ],
)

weir_test(
    name = "status_test",
    srcs = [
        "segment.h",
        "status_test.cc",
    ],
    deps = [":status"],
)
