load("//tools/bazel:rules.bzl", "weir_binary")

# It knows nothing of Weir. props/soak/soak.sh runs it under the preload.
weir_binary(
    name = "node",
    testonly = True,
    srcs = ["node.cc"],
    linkopts = ["-pthread"],
    deps = ["//props/pattern"],
)
