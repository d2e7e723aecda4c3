load("//tools/bazel:rules.bzl", "weir_library", "weir_test")

package(default_visibility = ["//:__subpackages__"])

filegroup(
    name = "public_headers",
    srcs = glob(["include/weir/*.h"]),
)

# The public types that the interfaces share with the socket API.
weir_library(
    name = "values",
    srcs = [
        "address.cc",
        "result.cc",
    ],
    hdrs = [":public_headers"],
    strip_include_prefix = "include",
    alwayslink = True,
)

weir_library(
    name = "assert",
    srcs = ["assert.cc"],
    hdrs = ["assert.h"],
)

weir_library(
    name = "transport",
    srcs = [
        "events.cc",
        "loopback.cc",
    ],
    hdrs = [
        "batch.h",
        "completion_queue.h",
        "datagram_batch.h",
        "device.h",
        "errors.h",
        "events.h",
        "loopback.h",
        "queue_pair.h",
        "requests.h",
        "retries.h",
        "runtime.h",
        "shared_memory.h",
        "transport.h",
        "verbs_queue_pair.h",
        "work_queues.h",
    ],
    deps = [
        ":assert",
        ":values",
    ],
)

weir_library(
    name = "path",
    hdrs = ["path.h"],
    deps = [":values"],
)

weir_library(
    name = "gauges",
    hdrs = [
        "directory.h",
        "gauges.h",
    ],
    deps = [":values"],
)

weir_test(
    name = "transport_test",
    srcs = glob(["*_test.cc"]),
    deps = [":transport"],
)
