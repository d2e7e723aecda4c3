load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "weir_test")

genrule(
    name = "extract",
    srcs = [
        "programs.awk",
        "//:manual",
    ],
    outs = ["programs.cc"],
    cmd = "awk -f $(location programs.awk) $(locations //:manual) >$@",
)

# The build fails if a program in the README or docs/ does not compile.
cc_library(
    name = "programs",
    srcs = [
        "programs.cc",
        "surroundings.inc",
    ],
    copts = [
        "-std=c++20",
        "-O0",
        "-U_FORTIFY_SOURCE",
        "-Werror=unused-result",
        "-Wno-return-type",  # In its namespace, `main` is an ordinary function.
        "-Wno-unused-variable",
    ],
    linkstatic = True,
    deps = [
        "//backends/sim:world",
        "//backends/verbs",
    ],
)

weir_test(
    name = "reference_test",
    data = [
        "//:manual",
        "//tools/cli:weir",
    ],
    deps = [
        "//core/settings",
        "//props/testing:shell",
    ],
)
