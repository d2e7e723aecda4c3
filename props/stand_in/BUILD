load("//tools/bazel:rules.bzl", "weir_binary", "weir_library", "weir_test")

package(
    default_testonly = True,
    default_visibility = [
        "//core/posix:__pkg__",
        "//props:__subpackages__",
        "//tools:__subpackages__",
    ],
)

# libibverbs and librdmacm inside one process: a write is a memcpy and a completion. A program
# that links it gets these in place of rdma-core's.
weir_library(
    name = "stand_in",
    srcs = [
        "async_events.h",
        "builder.cc",
        "builder.h",
        "completions.cc",
        "completions.h",
        "device.cc",
        "device.h",
        "manager.cc",
        "manager.h",
        "memory.cc",
        "memory.h",
        "provider_faults.cc",
        "provider_faults.h",
        "queue_pair.cc",
        "queue_pair.h",
        "rsockets_support.cc",
        "spin_lock.h",
    ],
    hdrs = [
        "quirks.h",
        "threads.h",
        "timing.h",
        "vendors.h",
    ],
    linkopts = ["-pthread"],
    deps = [
        ":device_address",
        "//core/transport:assert",
    ],
    alwayslink = True,
)

weir_library(
    name = "device_address",
    hdrs = ["device_address.h"],
    deps = ["//core/transport"],
)

weir_library(
    name = "expect_carried",
    hdrs = ["expect_carried.h"],
    deps = [
        ":device_address",
        "//tools/bazel:gtest",
    ],
)

weir_library(
    name = "own_network",
    srcs = ["own_network.cc"],
    deps = [":device_address"],
    alwayslink = True,
)

weir_binary(
    name = "in_own_network",
    srcs = ["in_own_network.cc"],
    deps = [":own_network"],
)

genrule(
    name = "rsockets_objects",
    outs = [
        "rsocket.pic.o",
        "indexer.pic.o",
    ],
    cmd = """archive=$$($(CC) -print-file-name=librdmacm.a)
             for out in $(OUTS); do ar p $$archive $$(basename $$out .pic.o).c.o >$$out; done""",
    toolchains = ["@bazel_tools//tools/cpp:current_cc_toolchain"],
    visibility = ["//visibility:private"],
)

# The system's own rsockets, on the stand-in.
weir_library(
    name = "rsockets",
    srcs = [":rsockets_objects"],
    deps = [":stand_in"],
)

weir_test(
    name = "stand_in_test",
    srcs = [
        "allocations_test.cc",
        "rsockets_test.cc",
        "stand_in_test.cc",
    ],
    # It counts allocations by replacing malloc, as the sanitizers do.
    tags = ["no-sanitizer"],
    deps = [
        ":expect_carried",
        ":rsockets",
        "//backends/verbs",
        "//props/pattern",
    ],
)

# A process of its own, because the quirks would reach the thread of verbs_stack().
weir_test(
    name = "backend_test",
    srcs = [
        "backend_drivers_test.cc",
        "backend_fixture.h",
        "backend_set_up_test.cc",
        "backend_test.cc",
    ],
    tags = ["threads"],
    deps = [
        ":stand_in",
        "//backends/linux:runtime",
        "//backends/verbs:transport",
    ],
)

weir_test(
    name = "socket_threads_test",
    size = "medium",
    tags = ["threads"],
    deps = [
        ":expect_carried",
        ":stand_in",
        "//backends/verbs",
        "//props/pattern",
    ],
)

weir_test(
    name = "socket_quirks_test",
    tags = ["threads"],
    deps = [
        ":stand_in",
        "//backends/linux:runtime",
        "//backends/verbs:transport",
        "//core/socket",
        "//props/pattern",
    ],
)
