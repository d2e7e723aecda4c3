load("//tools/bazel:rules.bzl", "HOT", "weir_library")

weir_library(
    name = "shm",
    srcs = [
        "arena.cc",
        "completion_queue.cc",
        "descriptors.cc",
        "event_source.cc",
        "port.cc",
        "queue_pair.cc",
        "regions.cc",
        "rendezvous.cc",
        "transport.cc",
        "work_queues.cc",
    ],
    hdrs = [
        "arena.h",
        "completion_queue.h",
        "control_page.h",
        "descriptors.h",
        "device.h",
        "errors.h",
        "event_source.h",
        "fifo.h",
        "port.h",
        "queue_pair.h",
        "regions.h",
        "rendezvous.h",
        "transport.h",
        "work_queues.h",
    ],
    copts = HOT,
    visibility = [
        "//backends/verbs:__pkg__",
        "//props:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//backends/linux:runtime",
        "//backends/linux:sparse_file",
        "//core/transport",
    ],
)

weir_library(
    name = "local_finder",
    srcs = ["local_finder.cc"],
    hdrs = ["local_finder.h"],
    visibility = [
        "//props:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":shm",
        "//backends/linux:tcp_diag",
        "//core/bypass",
        "//core/bypass:local_link",
    ],
)
