load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_binary", "weir_library")

# The cases run with libraries preloaded, which a sanitizer's runtime does not allow.
NO_SANITIZER = ["no-sanitizer"]

weir_library(
    name = "all_cases",
    srcs = [
        "last_words.inc",
        "main.cc",
        "record.cc",
        "record.h",
        "sockets.cc",
        "sockets.h",
        "tasks.cc",
        "tasks.h",
        "warm_up.cc",
        "warm_up.h",
    ] + glob(["topics/*.cc"]),
    # Unfortified too, so that a case calls the very names that it spells.
    copts = UNOPTIMISED,
    linkopts = ["-pthread"],
    deps = ["//props/pattern"],
    alwayslink = True,
)

weir_binary(
    name = "cases",
    deps = [":all_cases"],
)

weir_binary(
    name = "liblast-words.so",
    srcs = ["last_words.cc"],
    linkshared = True,
)

genrule(
    name = "last_words_bytes",
    srcs = [":liblast-words.so"],
    outs = ["last_words.inc"],
    cmd = "od -An -v -tu1 $< | sed 's/[0-9]\\+/&,/g' >$@",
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

weir_library(
    name = "detours",
    testonly = True,
    srcs = ["detours.cc"],
    deps = [
        "//core/posix",
        "//tools/preload:libc_face",
    ],
    alwayslink = True,
)

weir_binary(
    name = "libdetours.so",
    testonly = True,
    additional_linker_inputs = ["//tools/preload:exports.lds"],
    linkopts = ["-Wl,--version-script=$(location //tools/preload:exports.lds)"],
    linkshared = True,
    deps = [
        ":detours",
        "//tools/preload:heap",
    ],
)

# For the sanitizers.
weir_binary(
    name = "cases_with_weir",
    testonly = True,
    deps = [
        ":all_cases",
        ":detours",
    ],
)

PRELOAD = ["//tools/preload:libweir-preload.so"]

OWN_NETWORK = ["//props/stand_in:in_own_network"]

STAND_IN = PRELOAD + OWN_NETWORK + [":libstand-in.so"]

# suite_test.sh says what each way is. Bazel's sandbox has one user, and some cases need three.
[
    sh_test(
        name = way + "_test",
        srcs = ["suite_test.sh"],
        args = [way],
        data = data + [
            "compare",
            ":cases",
        ],
        tags = ["no-sandbox"] + (["threads"] if way == "linked" else NO_SANITIZER),
    )
    for way, data in {
        "detours": [":libdetours.so"],
        "direct_rdma": STAND_IN,
        "direct_shm": OWN_NETWORK + [":libshared-memory.so"],
        "linked": [":cases_with_weir"],
        "never": PRELOAD,
        "no_device": PRELOAD,
        "rdma": STAND_IN,
        "shm": PRELOAD,
    }.items()
]

sh_test(
    name = "direct_test",
    size = "small",
    srcs = ["direct_test.sh"],
    args = ["$(location :cases) $(location :libshared-memory.so)"],
    data = [
        ":cases",
        ":libshared-memory.so",
    ],
    tags = NO_SANITIZER,
)

sh_test(
    name = "bad_key_test",
    size = "small",
    srcs = ["bad_key_test.sh"],
    args = ["$(location :cases) $(location //tools/preload:libweir-preload.so)"],
    data = PRELOAD + [":cases"],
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
