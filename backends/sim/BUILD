load("//tools/bazel:rules.bzl", "weir_library", "weir_test")

package(default_visibility = [
    "//backends/sim/trace:__pkg__",
    "//props:__subpackages__",
    "//tools:__subpackages__",
])

filegroup(
    name = "public_headers",
    srcs = glob(["include/weir/*.h"]),
    visibility = ["//:__subpackages__"],
)

# Hosts, tasks and the driver, behind Transport and Runtime.
weir_library(
    name = "simulation",
    srcs = [
        "completion_ring.cc",
        "completion_ring.h",
        "driver.cc",
        "driver.h",
        "endpoint.cc",
        "endpoint.h",
        "event_channel.cc",
        "event_channel.h",
        "fiber.cc",
        "fiber.h",
        "host.cc",
        "host.h",
        "network.cc",
        "network.h",
        "pages.cc",
        "pages.h",
        "runtime.cc",
        "runtime.h",
        "scheduler.cc",
        "scheduler.h",
        "simulation.cc",
    ],
    hdrs = [
        "device.h",
        "recorder.h",
        "simulation.h",
    ],
    deps = [
        "//core/transport",
        "//core/transport:path",
        "//sim:model",
        "//sim:parameters",
    ],
)

# A program on the socket API for each host.
weir_library(
    name = "cluster",
    srcs = ["cluster.cc"],
    hdrs = ["cluster.h"],
    visibility = [
        "//core/socket:__pkg__",  # For its tests.
        "//props:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":simulation",
        "//backends/linux:lost_bytes",
        "//core/socket",
    ],
)

# Two hosts on bare verbs.
weir_library(
    name = "rig",
    srcs = ["rig.cc"],
    hdrs = ["rig.h"],
    deps = [":simulation"],
)

weir_library(
    name = "world",
    srcs = ["world.cc"],
    hdrs = [":public_headers"],
    strip_include_prefix = "include",
    visibility = ["//visibility:public"],
    deps = [
        ":cluster",
        "//backends/sim/trace",
    ],
    alwayslink = True,
)

weir_test(
    name = "sim_test",
    srcs = [
        "rig_test.cc",
        "runtime_test.cc",
        "simulation_test.cc",
    ],
    deps = [":rig"],
)

weir_test(
    name = "world_test",
    srcs = [
        "network_test.cc",
        "world_test.cc",
    ],
    deps = [
        ":cluster",
        ":world",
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
