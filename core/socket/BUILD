load("//tools/bazel:rules.bzl", "HOT", "weir_library", "weir_test")

package(default_visibility = [
    "//backends:__subpackages__",
    "//core:__subpackages__",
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
    name = "socket",
    srcs = [
        "blocking.cc",
        "connection.cc",
        "endpoint.cc",
        "event_loop.cc",
        "intake.cc",
        "intake_ticker.cc",
        "listening_port.cc",
        "local_rings.cc",
        "poll.cc",
        "progress.cc",
        "queue_pool.cc",
        "rings.cc",
        "settings.cc",
        "shared_queue.cc",
        "socket.cc",
        "spin.cc",
        "stack.cc",
        "stream_resources.cc",
        "waiter.cc",
    ],
    hdrs = [
        "blocking.h",
        "buffer_policy.h",
        "burst_clock.h",
        "connection.h",
        "deadline.h",
        "disposer.h",
        "endpoint.h",
        "errors.h",
        "event_loop.h",
        "intake.h",
        "intake_ticker.h",
        "listening_port.h",
        "local_rings.h",
        "progress.h",
        "pulse.h",
        "queue_pool.h",
        "rings.h",
        "settings.h",
        "shared_queue.h",
        "spin.h",
        "stream_resources.h",
        "waiter.h",
    ],
    copts = HOT,
    deps = [
        ":api",
        "//core/protocol",
        "//core/transport",
        "//core/transport:gauges",
        "//core/transport:values",
    ],
    alwayslink = True,
)

weir_test(
    name = "socket_test",
    srcs = glob(
        [
            "*_test.cc",
            "*_test.h",
        ],
        exclude = [
            "local_test.cc",
            "spin_test.cc",
        ],
    ),
    deps = [
        ":socket",
        "//backends/sim:cluster",
    ],
)

weir_test(
    name = "local_test",
    srcs = [
        "local_test.cc",
        "spin_test.cc",
    ],
    tags = ["threads"],
    deps = [
        ":socket",
        "//props/local:host",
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
