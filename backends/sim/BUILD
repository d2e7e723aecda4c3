load("//tools/bazel:rules.bzl", "weir_library")

package(default_visibility = [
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
        "driver.cc",
        "driver.h",
        "endpoint.cc",
        "endpoint.h",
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
        "simulation.h",
    ],
    deps = [
        "//core/transport",
        "//sim:model",
        "//sim:parameters",
    ],
)
