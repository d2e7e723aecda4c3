load("//tools/bazel:rules.bzl", "HOT", "weir_library")

package(default_visibility = [
    "//backends:__subpackages__",
    "//core/posix:__pkg__",
    "//props:__subpackages__",
    "//tools:__subpackages__",
])

weir_library(
    name = "bypass",
    srcs = ["bypass.cc"],
    hdrs = [
        "bypass.h",
        "errors.h",
        "finder.h",
        "link.h",
        "pieces.h",
        "tcp.h",
    ],
    copts = HOT,
    deps = [
        "//core/protocol:switch",
        "//core/socket",
        "//core/transport",
    ],
)

weir_library(
    name = "rdma",
    srcs = ["rdma_finder.cc"],
    hdrs = [
        "rdma_finder.h",
        "silent_hosts.h",
    ],
    copts = HOT,
    deps = [
        ":bypass",
        "//core/socket",
        "//core/transport",
    ],
)

filegroup(
    name = "sources",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//props/planted:__pkg__"],
)
