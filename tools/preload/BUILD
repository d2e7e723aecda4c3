load("@rules_cc//cc:defs.bzl", "cc_test")
load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_binary", "weir_library")

package(default_visibility = [
    "//props:__subpackages__",
    "//tools:__subpackages__",
])

exports_files(["exports.lds"])

# A program that links this has libc's socket calls replaced, as if it were preloaded.
weir_library(
    name = "libc_face",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "*_test.cc",
            "heap.cc",
            "host.cc",
            "own_close.cc",
            "reach.*",
        ],
    ),
    copts = ["-U_FORTIFY_SOURCE"],
    deps = [
        ":host",
        ":reach",
        "//core/posix",
        "//core/settings",
    ],
    alwayslink = True,
)

weir_library(
    name = "host",
    srcs = ["host.cc"],
    deps = [
        "//backends/linux:runtime",
        "//backends/shm",
        "//backends/shm:local_finder",
        "//backends/verbs:transport",
        "//core/posix",
        "//core/settings",
    ],
    alwayslink = True,
)

weir_library(
    name = "host_without_libc_face",
    srcs = ["own_close.cc"],
    visibility = [
        "//core/posix:__pkg__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":host",
        "//core/posix",
    ],
    alwayslink = True,
)

weir_library(
    name = "reach",
    srcs = ["reach.cc"],
    hdrs = ["reach.h"],
    deps = [
        "//core/settings",
        "//tools/bazel:fmt_headers",
    ],
)

# For a shared library, whose calls it makes safe in signal handlers.
weir_library(
    name = "heap",
    srcs = ["heap.cc"],
    # A copy of its own uses this heap, and cannot clash with one that the program brings.
    linkopts = [
        "-l:libstdc++.a",
        "-Wl,--as-needed",
    ],
    deps = ["//core/posix"],
    alwayslink = True,
)

weir_binary(
    name = "libweir-preload.so",
    additional_linker_inputs = ["exports.lds"],
    linkopts = [
        "-Wl,-soname,libweir-preload.so",
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-z,defs",
    ],
    linkshared = True,
    deps = [
        ":heap",
        ":libc_face",
    ],
)

weir_library(
    name = "libc_threads_cases",
    testonly = True,
    srcs = ["libc_threads_test.cc"],
    copts = UNOPTIMISED,
    deps = [
        ":libc_face",
        "//core/posix",
        "//props/pattern",
        "//props/stand_in",
        "//props/stand_in:own_network",
        "//tools/bazel:test_main",
    ],
    alwayslink = True,
)

[cc_test(
    name = name + "_threads_test",
    size = "medium",
    data = ["tsan.supp"],
    # The bypass thread is joined only when the next one starts.
    env = dict(
        env,
        TSAN_OPTIONS = "report_thread_leaks=0:suppressions=tools/preload/tsan.supp",
    ),
    tags = ["threads"],
    deps = [":libc_threads_cases"],
) for name, env in {
    "bypass": {"WEIR_BYPASS": "eager"},
    "direct": {"WEIR_REQUIRE_RDMA": "1"},
}.items()]
