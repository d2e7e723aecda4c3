load("//tools/bazel:rules.bzl", "HOT", "weir_library", "weir_test")

package(default_visibility = [
    "//backends:__subpackages__",
    "//core/settings:__pkg__",
    "//props:__subpackages__",
    "//tools:__subpackages__",
])

filegroup(
    name = "public_headers",
    srcs = glob(["include/weir/*.h"]),
)

# The public headers alone. Code that needs no more is not recompiled when the rest changes.
weir_library(
    name = "api",
    hdrs = [":public_headers"],
    strip_include_prefix = "include",
    deps = ["//core/transport:values"],
)

weir_library(
    name = "gauges",
    hdrs = [
        "directory.h",
        "gauges.h",
    ],
    deps = ["//core/transport:values"],
)

weir_library(
    name = "socket",
    srcs = [
        "connection.cc",
        "connection_calls.cc",
        "connection_set_up.cc",
        "connection_timers.cc",
        "endpoint.cc",
        "listening_port.cc",
        "poll.cc",
        "progress.cc",
        "rings.cc",
        "settings.cc",
        "socket.cc",
        "stack.cc",
        "stream_memory.cc",
    ],
    hdrs = [
        "buffer_policy.h",
        "connection.h",
        "deadline.h",
        "endpoint.h",
        "errors.h",
        "listening_port.h",
        "progress.h",
        "pulse.h",
        "rings.h",
        "settings.h",
        "sleeper.h",
        "stream_memory.h",
    ],
    copts = HOT,
    deps = [
        ":api",
        ":gauges",
        "//core/protocol",
        "//core/transport",
        "//core/transport:values",
    ],
    alwayslink = True,
)

weir_test(
    name = "socket_test",
    srcs = glob([
        "*_test.cc",
        "*_test.h",
    ]),
    deps = [
        ":socket",
        "//backends/sim:cluster",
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
