load("//tools/bazel:rules.bzl", "weir_library", "weir_test")

package(default_visibility = ["//props:__subpackages__"])

weir_library(
    name = "alarm",
    hdrs = ["alarm.h"],
    deps = [
        "//core/socket",
        "//core/transport",
    ],
)

weir_library(
    name = "play",
    srcs = [
        "end.cc",
        "end.h",
        "play.cc",
        "process.cc",
        "process.h",
        "simulated_neighbour.cc",
        "simulated_neighbour.h",
        "simulated_tcp.cc",
        "simulated_tcp.h",
        "socket.cc",
        "socket.h",
        "stoppable_runtime.h",
    ],
    hdrs = ["play.h"],
    deps = [
        ":alarm",
        "//backends/linux:runtime",
        "//backends/sim:simulation",
        "//core/bypass",
        "//core/bypass:local_link",
        "//core/bypass:rdma",
        "//core/bypass:rdma_protocol",
        "//props/pattern",
        "//props/run",
        "//props/scenario",
    ],
)

weir_test(
    name = "hostile_test",
    deps = [
        ":alarm",
        "//backends/sim:simulation",
        "//core/bypass:rdma",
        "//core/bypass:rdma_protocol",
        "//props/pattern",
    ],
)

weir_test(
    name = "threads_test",
    tags = ["threads"],
    deps = [
        ":alarm",
        "//backends/linux:runtime",
        "//backends/verbs:transport",
        "//core/bypass:rdma",
        "//props/pattern",
        "//props/stand_in",
        "//props/stand_in:expect_carried",
    ],
)
