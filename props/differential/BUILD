load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_binary")

# The cases run with libraries preloaded, which a sanitizer's runtime does not allow.
NO_SANITIZER = ["no-sanitizer"]

weir_binary(
    name = "cases",
    srcs = [
        "main.cc",
        "record.cc",
        "record.h",
        "sockets.cc",
        "sockets.h",
        "tasks.cc",
        "tasks.h",
    ] + glob(["topics/*.cc"]),
    # Unfortified too, so that a case calls the very names that it spells.
    copts = UNOPTIMISED,
    linkopts = ["-pthread"],
    deps = ["//props/pattern"],
)

weir_binary(
    name = "libfaulty.so",
    testonly = True,
    srcs = ["faulty_library.cc"],
    copts = UNOPTIMISED,
    linkshared = True,
)

weir_binary(
    name = "libstand-in.so",
    testonly = True,
    linkshared = True,
    deps = ["//props/stand_in"],
)

weir_binary(
    name = "libshared-memory.so",
    testonly = True,
    srcs = ["on_shared_memory.cc"],
    additional_linker_inputs = ["//tools/preload:exports.lds"],
    linkopts = ["-Wl,--version-script=$(location //tools/preload:exports.lds)"],
    linkshared = True,
    deps = [
        "//core/posix",
        "//tools/preload:libc_face",
    ],
)

# Every case finishes on the kernel's TCP, and makes the same record twice.
sh_test(
    name = "repeats_test",
    srcs = ["suite_test.sh"],
    args = ["$(location compare) $(location :cases)"],
    data = [
        "compare",
        ":cases",
    ],
    tags = NO_SANITIZER,
)

# Without a device, the preload changes nothing.
sh_test(
    name = "no_device_test",
    srcs = ["suite_test.sh"],
    args = [
        "$(location compare) $(location :cases)",
        "--preload $(location //tools/preload:libweir-preload.so)",
    ],
    data = [
        "compare",
        ":cases",
        "//tools/preload:libweir-preload.so",
    ],
    tags = NO_SANITIZER,
)

sh_test(
    name = "stand_in_test",
    srcs = ["stand_in_test.sh"],
    args = [
        "$(location //props/stand_in:in_own_network)",
        "$(location suite_test.sh) $(location compare) $(location :cases)",
        "--preload $(location //tools/preload:libweir-preload.so)",
        "--preload $(location :libstand-in.so)",
    ],
    data = [
        "compare",
        "suite_test.sh",
        ":cases",
        ":libstand-in.so",
        "//props/stand_in:in_own_network",
        "//tools/preload:libweir-preload.so",
    ],
    tags = NO_SANITIZER,
)

sh_test(
    name = "shared_memory_test",
    srcs = ["shared_memory_test.sh"],
    args = [
        "$(location //props/stand_in:in_own_network)",
        "$(location suite_test.sh) $(location compare) $(location :cases)",
        "--preload $(location :libshared-memory.so)",
    ],
    data = [
        "compare",
        "suite_test.sh",
        ":cases",
        ":libshared-memory.so",
        "//props/stand_in:in_own_network",
    ],
    tags = NO_SANITIZER,
)

sh_test(
    name = "compare_test",
    size = "small",
    srcs = ["compare_test.sh"],
    args = ["$(location compare) $(location :cases) $(location :libfaulty.so)"],
    data = [
        "compare",
        ":cases",
        ":libfaulty.so",
    ],
    tags = NO_SANITIZER,
)
