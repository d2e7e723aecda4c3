load("//tools/bazel:rules.bzl", "weir_library", "weir_test")

# What goes into a run and comes out of it. Plain data, with no SystemC.
weir_library(
    name = "parameters",
    srcs = [
        "parameters.cc",
        "profile.cc",
        "profile_keys.cc",
        "profile_texts.inc",
    ],
    hdrs = [
        "adversity.h",
        "counters.h",
        "observer.h",
        "profile.h",
        "profile_keys.h",
        "random.h",
        "rate.h",
        "trace.h",
    ],
    visibility = [
        "//backends/sim:__pkg__",
        "//props/scenario:__pkg__",
        "//tools:__subpackages__",
    ],
    deps = ["//tools/bazel:fmt"],
)

# The built-in profiles, as a list of string literals.
genrule(
    name = "profile_texts",
    srcs = glob(["profiles/*.json"]),
    outs = ["profile_texts.inc"],
    cmd = """for file in $(SRCS); do echo 'R"json('; cat $$file; echo ')json",'; done >$@""",
)

# The hardware. SystemC shows only in the headers among `srcs`.
weir_library(
    name = "model",
    srcs = [
        "adapter.cc",
        "completion_writer.cc",
        "completion_writer.h",
        "contexts.h",
        "doorbell.cc",
        "doorbell.h",
        "environment.cc",
        "kernel.cc",
        "link.cc",
        "link.h",
        "packet.h",
        "pcie.cc",
        "pcie.h",
        "receive_engine.cc",
        "receive_engine.h",
        "recovery.cc",
        "send_engine.cc",
        "send_engine.h",
        "stage.h",
        "wqe.cc",
    ],
    hdrs = [
        "adapter.h",
        "containers.h",
        "environment.h",
        "host_memory.h",
        "kernel.h",
        "mlx5.h",
        "wqe.h",
    ],
    visibility = ["//backends/sim:__pkg__"],
    deps = [
        ":parameters",
        "//tools/bazel:fmt",
        "//tools/bazel:systemc",
    ],
)

weir_test(
    name = "model_test",
    srcs = [
        "adapter_test.cc",
        "profile_test.cc",
        "test_rig.h",
        "wqe_test.cc",
    ],
    data = glob([
        "profiles/*.json",
        "testdata/*.json",
    ]),
    deps = [":model"],
)
