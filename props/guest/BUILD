load("//tools/bazel:rules.bzl", "weir_binary")

weir_binary(
    name = "rsockets_cat",
    srcs = ["rsockets_cat.cc"],
    deps = ["//tools/bazel:rdma_core"],
)
