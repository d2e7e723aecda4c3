load("@rules_cc//cc:defs.bzl", "cc_library")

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
