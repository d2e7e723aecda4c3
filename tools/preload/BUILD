load("//tools/bazel:rules.bzl", "weir_binary", "weir_library", "weir_test")

package(default_visibility = [
    "//props/differential:__pkg__",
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
            "reach.*",
        ],
    ),
    copts = ["-U_FORTIFY_SOURCE"],
    deps = [
        ":reach",
        "//core/settings",
        "//tools/posix",
    ],
    alwayslink = True,
)

weir_library(
    name = "reach",
    srcs = ["reach.cc"],
    hdrs = ["reach.h"],
    deps = [
        "//core/settings",
        "//tools/bazel:fmt",
    ],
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
    deps = [":libc_face"],
)

weir_test(
    name = "libc_threads_test",
    size = "medium",
    tags = ["threads"],
    deps = [
        ":libc_face",
        "//props/pattern",
        "//props/stand_in",
        "//props/stand_in:own_network",
        "//tools/posix",
    ],
)
