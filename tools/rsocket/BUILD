load("//tools/bazel:rules.bzl", "weir_binary", "weir_library", "weir_test")

weir_library(
    name = "rsocket",
    srcs = [
        "calls.cc",
        "conventions.h",
        "iomap.cc",
        "iomap.h",
        "options.cc",
    ],
    hdrs = ["repoll.h"],
    visibility = ["//tools/bench/contenders:__pkg__"],
    deps = [
        "//core/posix",
        "//core/settings",
        "//tools/preload:host_without_libc_face",
    ],
    alwayslink = True,
)

weir_binary(
    name = "libweir-rsocket.so",
    additional_linker_inputs = ["exports.map"],
    linkopts = [
        "-Wl,-soname,libweir-rsocket.so.0",
        "-Wl,--version-script=$(location exports.map)",
        "-Wl,-z,nodelete",  # A thread and exit handlers outlive dlclose().
    ],
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [":rsocket"],
)

weir_test(
    name = "rsocket_test",
    deps = [
        ":rsocket",
        "//backends/linux/status",
        "//props/pattern",
        "//props/stand_in",
        "//props/stand_in:expect_carried",
        "//props/stand_in:own_network",
    ],
)

weir_test(
    name = "loopback_test",
    # A forked child starts threads, and the sanitizers' allocator may be locked in it.
    tags = ["no-sanitizer"],
    deps = [
        ":rsocket",
        "//backends/linux:child",
        "//backends/linux/status",
        "//props/pattern",
        "//props/stand_in:own_network",
    ],
)

weir_test(
    name = "exports_test",
    data = [":libweir-rsocket.so"],
    tags = ["no-sanitizer"],  # An instrumented library cannot be preloaded.
    deps = ["//props/testing:shell"],
)
