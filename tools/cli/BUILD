load("//tools/bazel:rules.bzl", "UNOPTIMISED", "weir_binary", "weir_library", "weir_test")

weir_binary(
    name = "weir",
    srcs = ["main.cc"],
    copts = UNOPTIMISED,
    data = ["//tools/preload:libweir-preload.so"],
    visibility = ["//visibility:public"],
    deps = [":commands"],
)

genrule(
    name = "version",
    srcs = ["//:MODULE.bazel"],
    outs = ["version.h"],
    cmd = """sed -n 's/^    version = \\(".*"\\),$$/inline constexpr const char* kVersion = \\1;/p' $< >$@""",
)

weir_library(
    name = "command",
    srcs = [
        "command.cc",
        "options.cc",
        "version.h",
    ],
    hdrs = [
        "command.h",
        "options.h",
    ],
    copts = UNOPTIMISED,
    deps = [
        ":files",
        "//core/settings",
        "//core/settings:units",
        "//core/socket:api",
        "//sim:parameters",
        "//tools/bazel:fmt",
    ],
)

weir_library(
    name = "commands",
    srcs = glob(["commands/*.cc"]),
    hdrs = ["commands/commands.h"],
    copts = UNOPTIMISED,
    deps = [
        ":cat",
        ":command",
        ":doctor",
        ":files",
        ":key",
        ":progress_bar",
        ":records",
        ":reports",
        ":run",
        ":stat",
        "//backends/verbs",
        "//core/settings",
        "//tools/bazel:fmt",
        "//tools/model/calibration:reports",
        "//tools/model/study",
    ],
)

weir_library(
    name = "records",
    srcs = ["records.cc"],
    hdrs = ["records.h"],
    copts = UNOPTIMISED,
    deps = [
        ":command",
        ":files",
        "//backends/sim:simulation",
        "//backends/sim/trace",
        "//core/settings:units",
        "//tools/bazel:fmt",
        "//tools/model/plot",
    ],
)

weir_library(
    name = "reports",
    srcs = [
        "reports_json.cc",
        "reports_text.cc",
    ],
    hdrs = ["reports.h"],
    copts = UNOPTIMISED,
    deps = [
        ":bench",
        ":sim_copy",
        "//core/settings:units",
        "//props/fuzz",
        "//tools/bazel:fmt",
    ],
)

weir_library(
    name = "bench",
    srcs = ["bench.cc"],
    hdrs = ["bench.h"],
    deps = [
        ":endpoint",
        ":progress_bar",
        ":simulated_pair",
        "//core/settings:units",
        "//core/transport",
        "//tools/bazel:fmt",
        "//tools/bench/harness:weir_bench",
    ],
)

weir_library(
    name = "cat",
    srcs = ["cat.cc"],
    hdrs = ["cat.h"],
    linkopts = ["-pthread"],
    deps = [
        ":endpoint",
        ":files",
        "//tools/bazel:fmt",
    ],
)

weir_library(
    name = "sim_copy",
    srcs = ["sim_copy.cc"],
    hdrs = ["sim_copy.h"],
    deps = [
        ":endpoint",
        ":files",
        ":progress_bar",
        ":simulated_pair",
        "//core/settings:units",
        "//props/pattern",
        "//tools/bazel:fmt",
    ],
)

weir_library(
    name = "run",
    srcs = ["run.cc"],
    hdrs = ["run.h"],
    copts = UNOPTIMISED,
    deps = [
        "//core/settings",
        "//tools/bazel:fmt",
        "//tools/preload:reach",
    ],
)

weir_library(
    name = "key",
    srcs = ["key.cc"],
    hdrs = ["key.h"],
    copts = UNOPTIMISED,
    deps = [
        ":files",
        "//core/settings",
    ],
)

weir_library(
    name = "stat",
    srcs = ["stat.cc"],
    hdrs = ["stat.h"],
    copts = UNOPTIMISED,
    deps = [
        "//backends/linux/status",
        "//tools/bazel:fmt",
    ],
)

weir_library(
    name = "doctor",
    srcs = [
        "doctor.cc",
        "survey.cc",
    ],
    hdrs = [
        "doctor.h",
        "survey.h",
    ],
    copts = UNOPTIMISED,
    deps = [
        ":run",
        "//backends/linux:locked_memory",
        "//backends/linux:runtime",
        "//backends/linux/status",
        "//backends/shm:local_finder",
        "//backends/verbs",
        "//backends/verbs:handles",
        "//core/bypass",
        "//core/settings",
        "//core/settings:units",
        "//props/pattern",
        "//tools/bazel:fmt",
    ],
)

weir_library(
    name = "endpoint",
    srcs = ["endpoint.cc"],
    hdrs = ["endpoint.h"],
    deps = [
        "//core/socket:api",
        "//tools/bazel:fmt",
    ],
)

weir_library(
    name = "files",
    srcs = ["files.cc"],
    hdrs = ["files.h"],
    deps = [
        "//core/socket:api",
        "//tools/bazel:fmt",
    ],
)

weir_library(
    name = "progress_bar",
    srcs = ["progress_bar.cc"],
    hdrs = ["progress_bar.h"],
    deps = ["//tools/bazel:fmt"],
)

weir_library(
    name = "simulated_pair",
    srcs = ["simulated_pair.cc"],
    hdrs = ["simulated_pair.h"],
    visibility = ["//tools:__subpackages__"],
    deps = ["//backends/sim:cluster"],
)

weir_test(
    name = "weir_test",
    data = [":weir"],
    deps = [
        "//props/stand_in:own_network",
        "//props/testing:shell",
    ],
)

weir_test(
    name = "cat_test",
    deps = [
        ":cat",
        "//backends/verbs",
        "//props/stand_in",
        "//props/stand_in:expect_carried",
    ],
)

weir_test(
    name = "loopback_test",
    size = "medium",
    data = [
        ":weir",
        "//tools/example:shout_verbs",
    ],
    tags = ["no-sandbox"],  # In the sandbox, root cannot become another user.
    deps = [
        "//props/stand_in:own_network",
        "//props/testing:shell",
    ],
)

weir_test(
    name = "operations_test",
    data = [":weir"],
    tags = ["no-sanitizer"],  # An instrumented library cannot be preloaded.
    deps = [
        ":doctor",
        ":stat",
        "//core/transport",
        "//props/testing:shell",
    ],
)
