load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_binary")

weir_binary(
    name = "rsockets_cat",
    srcs = ["rsockets_cat.cc"],
    deps = ["//tools/bazel:rdma_core"],
)

weir_binary(
    name = "scripted_end",
    srcs = ["scripted_end.cc"],
    copts = UNOPTIMISED,
    deps = [
        "//backends/verbs",
        "//tools/bazel:rdma_core",
    ],
)

weir_binary(
    name = "traffic_classes",
    srcs = ["traffic_classes.cc"],
    copts = UNOPTIMISED,
)
