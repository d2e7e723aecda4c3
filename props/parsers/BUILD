load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_library")
load(":fuzz.bzl", "weir_fuzz_test")

weir_library(
    name = "fuzz",
    testonly = True,
    srcs = ["fuzz_seeds.cc"],
    hdrs = ["fuzz.h"],
    copts = UNOPTIMISED,
    deps = [
        "//core/transport:assert",
        "//tools/bazel:gtest",
    ],
    alwayslink = True,
)

weir_fuzz_test(
    name = "address_fuzz",
    deps = ["//core/transport:values"],
)

weir_fuzz_test(
    name = "bypass_fuzz",
    deps = ["//core/bypass:rdma_protocol"],
)

weir_fuzz_test(
    name = "messages_fuzz",
    deps = [
        "//core/protocol",
        "//props/pattern",
    ],
)

weir_fuzz_test(
    name = "private_data_fuzz",
    deps = ["//core/protocol"],
)

weir_fuzz_test(
    name = "rules_fuzz",
    deps = ["//core/settings"],
)

weir_fuzz_test(
    name = "shared_memory_fuzz",
    deps = [
        "//props/local:pair",
        "//props/local:raw_peer",
    ],
)

weir_fuzz_test(
    name = "units_fuzz",
    deps = ["//core/settings:units"],
)
