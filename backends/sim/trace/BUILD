load("//tools/bazel:rules.bzl", "weir_library", "weir_test")

weir_library(
    name = "trace",
    srcs = [
        "arrows.cc",
        "arrows.h",
        "perfetto.cc",
        "recording.cc",
        "timeline.h",
        "trace_file.cc",
        "trace_file.h",
        "waveforms.cc",
    ],
    hdrs = ["recording.h"],
    visibility = [
        "//backends/sim:__pkg__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//backends/sim:simulation",
        "//tools/bazel:fmt",
        "//tools/bazel:systemc",
    ],
)

weir_test(
    name = "recording_test",
    deps = [
        ":trace",
        "//backends/linux:child",
        "//backends/sim:world",
    ],
)
