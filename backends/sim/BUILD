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

weir_library(
    name = "simulation",
    hdrs = [
        "device.h",
        "simulation.h",
    ],
    deps = [
        "//core/transport",
        "//sim:parameters",
    ],
)
