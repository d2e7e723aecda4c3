load("//tools/bazel:rules.bzl", "HOT", "weir_library", "weir_test")

_INTERFACE = [
    "calls.h",
    "descriptor_limit.h",
    "direct.h",
    "host.h",
    "libc.h",
    "life_cycle.h",
    "own_descriptor.h",
    "own_threads.h",
    "reasons.h",
    "signals.h",
    "testing.h",
]

# Whoever links this defines host.h.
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
    copts = HOT,
    linkopts = ["-ldl"],
    visibility = [
        "//props:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//backends/linux:lost_bytes",
        "//backends/linux:runtime",
        "//backends/linux:sparse_file",
        "//backends/linux/status",
        "//core/bypass",
        "//core/bypass:rdma",
        "//core/settings",
        "//core/socket",
        "//core/transport",
    ],
    alwayslink = True,
)

weir_test(
    name = "direct_test",
    srcs = [
        "direct_test.cc",
        "sockets_test.h",
    ],
    env = {"WEIR_REQUIRE_RDMA": "1"},
    tags = ["no-sanitizer"],  # As below.
    deps = [
        ":posix",
        "//props/stand_in",
        "//props/stand_in:own_network",
        "//tools/preload:host_without_libc_face",
    ],
)

weir_test(
    name = "posix_test",
    srcs = glob(
        ["*_test.*"],
        exclude = ["direct_test.cc"],
    ),
    # Forked children start threads, and the sanitizers' allocator may be locked in them.
    tags = ["no-sanitizer"],
    deps = [
        ":posix",
        "//props/stand_in",
        "//props/stand_in:own_network",
        "//tools/preload:host_without_libc_face",
    ],
)
