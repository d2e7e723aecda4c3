load("//tools/bazel:rules.bzl", "weir_library", "weir_test")

package(default_visibility = [
    "//backends:__subpackages__",
    "//core/posix:__pkg__",
    "//props:__subpackages__",
    "//tools:__subpackages__",
])

weir_library(
    name = "child",
    srcs = ["child.cc"],
    hdrs = ["child.h"],
)

weir_test(
    name = "child_test",
    deps = [":child"],
)

weir_library(
    name = "runtime",
    srcs = [
        "control_group.cc",
        "pages.cc",
        "runtime.cc",
    ],
    hdrs = [
        "clock.h",
        "control_group.h",
        "pages.h",
        "runtime.h",
    ],
    linkopts = ["-pthread"],
    deps = ["//core/transport"],
)

weir_test(
    name = "runtime_test",
    srcs = [
        "control_group_test.cc",
        "runtime_test.cc",
    ],
    tags = ["threads"],
    deps = [":runtime"],
)

weir_library(
    name = "locked_memory",
    srcs = ["locked_memory.cc"],
    hdrs = ["locked_memory.h"],
)

weir_library(
    name = "lost_bytes",
    hdrs = ["lost_bytes.h"],
)

weir_library(
    name = "sparse_file",
    srcs = ["sparse_file.cc"],
    hdrs = ["sparse_file.h"],
    deps = [":runtime"],
)

weir_library(
    name = "tcp_diag",
    srcs = ["tcp_diag.cc"],
    hdrs = ["tcp_diag.h"],
    deps = ["//core/transport:values"],
)
