load("//tools/bazel:rules.bzl", "weir_library", "weir_test")

_INTERFACE = [
    "calls.h",
    "libc.h",
    "life_cycle.h",
    "rdma.h",
    "signals.h",
]

weir_library(
    name = "posix",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = _INTERFACE + ["*_test.*"],
    ),
    hdrs = _INTERFACE,
    linkopts = ["-ldl"],
    visibility = [
        "//props/differential:__pkg__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//backends/linux:lost_bytes",
        "//backends/linux:runtime",
        "//backends/linux/status",
        "//backends/shm",
        "//backends/verbs:transport",
        "//core/settings",
        "//core/socket",
        "//core/transport",
        "//tools/bazel:rdma_core",
    ],
    alwayslink = True,
)

weir_test(
    name = "posix_test",
    srcs = [
        "fast_path_test.cc",
        "interruptions_test.cc",
        "parts_test.cc",
        "paths_test.cc",
        "sleepers_test.h",
        "sockets_test.h",
    ],
    # Forked children start threads, and the sanitizers' allocator may be locked in them.
    tags = ["no-sanitizer"],
    deps = [
        ":posix",
        "//props/stand_in",
        "//props/stand_in:own_network",
    ],
)
