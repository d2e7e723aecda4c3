load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_binary", "weir_library", "weir_test")

weir_library(
    name = "property",
    testonly = True,
    srcs = ["property.cc"],
    hdrs = ["property.h"],
    copts = UNOPTIMISED,
    visibility = ["//props:__subpackages__"],
    deps = [
        "//props/run:simulate",
        "//props/scenario",
        "//props/scenario:file",
        "//tools/bazel:gtest",
        "//tools/bazel:rapidcheck",
    ],
)

weir_test(
    name = "wraparound",
    size = "medium",
    srcs = ["wraparound_test.cc"],
    shard_count = 2,
    deps = [":property"],
)

weir_test(
    name = "credits",
    size = "medium",
    srcs = ["credits_test.cc"],
    shard_count = 2,
    deps = [":property"],
)

weir_test(
    name = "lifecycle",
    size = "medium",
    srcs = ["lifecycle_test.cc"],
    data = glob(["regressions/*.json"]),
    shard_count = 2,
    deps = [
        ":property",
        "//props/run:simulate",
        "//props/scenario:file",
    ],
)

weir_test(
    name = "absence",
    size = "medium",
    srcs = ["absence_test.cc"],
    deps = [":property"],
)

weir_test(
    name = "switching",
    size = "medium",
    srcs = ["switching_test.cc"],
    deps = [":property"],
)

weir_test(
    name = "socket_model",
    size = "medium",
    srcs = ["socket_model_test.cc"],
    deps = [
        ":property",
        "//props/model",
        "//tools/bazel:rapidcheck",
    ],
)

weir_binary(
    name = "campaign",
    srcs = ["campaign_main.cc"],
    deps = [
        "//props/fuzz",
        "//tools/bazel:fmt",
    ],
)

weir_binary(
    name = "digests",
    srcs = ["digests_main.cc"],
    deps = [
        "//props/run:simulate",
        "//props/scenario",
        "//tools/bazel:fmt",
    ],
)

sh_test(
    name = "determinism",
    size = "medium",
    srcs = ["determinism.sh"],
    args = [
        "$(location :digests)",
        "150",
    ],
    data = [":digests"],
)
