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

# What has no lock, clock or device.
weir_library(
    name = "rdma_protocol",
    srcs = [
        "proof.cc",
        "rdma_stream.cc",
        "rdma_wire.cc",
    ],
    hdrs = [
        "proof.h",
        "rdma_stream.h",
        "rdma_wire.h",
    ],
    copts = HOT,
    linkopts = [
        "-l:libsodium.a",
        "-Wl,--exclude-libs,libsodium.a",
    ],
    deps = [
        "//core/protocol:switch",
        "//core/transport",
        "//core/transport:path",
    ],
)

weir_library(
    name = "rdma",
    srcs = [
        "handshake.cc",
        "handshake.h",
        "rdma_finder.cc",
        "rdma_link.cc",
        "rdma_link.h",
        "rdma_queues.cc",
        "rdma_queues.h",
        "session.cc",
        "session.h",
    ],
    hdrs = [
        "rdma_finder.h",
        "silent_hosts.h",
    ],
    copts = HOT,
    deps = [
        ":bypass",
        ":rdma_protocol",
        "//core/socket",
        "//core/transport",
        "//core/transport:path",
    ],
)

weir_library(
    name = "local_link",
    srcs = ["local_link.cc"],
    hdrs = ["local_link.h"],
    copts = HOT,
    deps = [
        ":bypass",
        "//core/protocol",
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
