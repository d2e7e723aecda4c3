load("//tools/bazel:rules.bzl", "HOT", "weir_library", "weir_test")

weir_library(
    name = "protocol",
    srcs = [
        "handshake.cc",
        "receive_queue.cc",
        "shared_ring.cc",
        "stream.cc",
        "wire.cc",
    ],
    hdrs = [
        "burst.h",
        "credits.h",
        "cursor.h",
        "ending.h",
        "errors.h",
        "handshake.h",
        "peer_buffers.h",
        "peer_mappings.h",
        "poster.h",
        "receive_queue.h",
        "receive_ring.h",
        "request_id.h",
        "send_queue.h",
        "send_ring.h",
        "shared_ring.h",
        "stream.h",
        "wakeup.h",
        "wire.h",
    ],
    copts = HOT,
    visibility = [
        "//core/bypass:__pkg__",
        "//core/socket:__pkg__",
        "//props:__subpackages__",
    ],
    deps = [
        "//core/transport",
        "//core/transport:assert",
        "//core/transport:values",
    ],
)

weir_library(
    name = "switch",
    srcs = [
        "input_switch.cc",
        "output_switch.cc",
        "switch_errors.h",
    ],
    hdrs = [
        "input_switch.h",
        "output_switch.h",
        "switch_notices.h",
    ],
    copts = HOT,
    visibility = [
        "//core/bypass:__pkg__",
        "//props:__subpackages__",
    ],
    deps = [
        "//core/transport:assert",
        "//core/transport:values",
    ],
)

weir_test(
    name = "protocol_test",
    srcs = glob([
        "*_test.cc",
        "*_test.h",
    ]),
    deps = [
        ":protocol",
        ":switch",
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
