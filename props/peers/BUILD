load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_library", "weir_test")

weir_library(
    name = "peers",
    testonly = True,
    srcs = [
        "arena.cc",
        "offences.cc",
        "raw_end.cc",
        "rsocket.cc",
        "trial.cc",
        "weir_program.cc",
    ],
    hdrs = [
        "arena.h",
        "flow.h",
        "offences.h",
        "raw_end.h",
        "rsocket.h",
        "trial.h",
        "weir_program.h",
        "wire.h",
    ],
    copts = UNOPTIMISED,
    deps = [
        "//backends/sim:simulation",
        "//core/socket",
        "//core/transport",
        "//props:property",
        "//props/pattern",
        "//props/scenario",
        "//tools/bazel:fmt",
        "//tools/bazel:rapidcheck",
    ],
)

weir_test(
    name = "peers_test",
    size = "medium",
    srcs = [
        "hostile_test.cc",
        "rsockets_test.cc",
    ],
    deps = [":peers"],
)
