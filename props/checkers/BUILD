load("//tools/bazel:rules.bzl", "weir_library", "weir_test")

package(default_visibility = ["//props:__subpackages__"])

weir_library(
    name = "findings",
    srcs = ["findings.cc"],
    hdrs = ["findings.h"],
    deps = ["//tools/bazel:fmt"],
)

# They see Weir only through core/transport and the public headers.
weir_library(
    name = "checkers",
    srcs = [
        "call_checks.cc",
        "checked_socket.cc",
        "completion_queue_watcher.cc",
        "credit_checker.cc",
        "end_watcher.cc",
        "intake_checker.cc",
        "memory_checker.cc",
        "monitor.cc",
        "placement_checker.cc",
        "queue_checker.cc",
        "rest_checks.cc",
        "watched_runtime.cc",
        "watched_transport.cc",
    ],
    hdrs = [
        "burst_checker.h",
        "call_checks.h",
        "checked_socket.h",
        "completion_queue_watcher.h",
        "credit_checker.h",
        "drain_checker.h",
        "end_watcher.h",
        "idle_checker.h",
        "intake_checker.h",
        "ledger.h",
        "memory_checker.h",
        "monitor.h",
        "placement_checker.h",
        "queue_checker.h",
        "rest_checks.h",
        "send_shapes.h",
        "wake_checker.h",
        "watched_runtime.h",
        "watched_transport.h",
        "wire.h",
    ],
    deps = [
        ":findings",
        "//core/socket:api",
        "//core/transport",
        "//props/pattern",
    ],
)

weir_test(
    name = "checkers_test",
    srcs = [
        "call_checks_test.cc",
        "end_watcher_test.cc",
    ],
    deps = [":checkers"],
)
