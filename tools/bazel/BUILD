load("@rules_cc//cc:defs.bzl", "cc_library")
load(":rules.bzl", "weir_library")

# The system's libraries. Their headers are already on the compiler's path.
package(default_visibility = ["//:__subpackages__"])

cc_library(
    name = "fmt",
    # In the other order, gold exports from a library what libfmt needs of libstdc++.
    linkopts = [
        "-lstdc++",
        "-lfmt",
    ],
)

# For what is loaded into other programs: libfmt.so would bring the shared libstdc++ with it.
cc_library(
    name = "fmt_headers",
    defines = ["FMT_HEADER_ONLY"],
)

cc_library(
    name = "gtest",
    testonly = True,
    linkopts = [
        "-lgmock",
        "-lgtest",
        "-pthread",
    ],
)

cc_library(
    name = "rapidcheck",
    linkopts = ["-lrapidcheck"],
)

cc_library(
    name = "rdma_core",
    linkopts = [
        "-lrdmacm",
        "-libverbs",
        "-pthread",
    ],
)

cc_library(
    name = "systemc",
    # Debian builds SystemC as C++17, and the library checks that its users agree.
    defines = [
        "SC_CPLUSPLUS=201703L",
        "SC_INCLUDE_DYNAMIC_PROCESSES",
    ],
    linkopts = ["-lsystemc"],
    visibility = [
        "//backends/sim:__subpackages__",
        "//sim:__subpackages__",
    ],
)

# Always linked, because libsystemc has a `main` of its own that would run no test and pass.
weir_library(
    name = "test_main",
    testonly = True,
    srcs = ["test_main.cc"],
    deps = [":gtest"],
    alwayslink = True,
)
