"""The C++ rules with Weir's options, so that they hold in a dependent workspace too."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

# Without it, position-independent code inlines no function that has external linkage.
_INLINING = ["-fno-semantic-interposition"]

# For the path of a send or a receive. GCC pairs small fields into vector moves, and each load of
# one then waits for two stores to retire.
HOT = ["-fno-tree-slp-vectorize", "-fno-plt", "-fomit-frame-pointer"]

# Test bodies are mostly macros, which take longer to optimise than to run.
UNOPTIMISED = ["-O0", "-U_FORTIFY_SOURCE"]

def _copts():
    # A dependent workspace may have another compiler, whose new warnings must not stop its build.
    strict = ["-Werror"] if native.repository_name() == "@" else []
    return ["-std=c++20", "-Wall", "-Wextra", "-Wconversion"] + strict

def weir_library(name, copts = [], **attributes):
    cc_library(name = name, copts = _copts() + _INLINING + copts, linkstatic = True, **attributes)

def weir_binary(name, copts = [], **attributes):
    cc_binary(name = name, copts = _copts() + _INLINING + copts, **attributes)

def weir_test(name, srcs = None, deps = [], copts = [], size = "small", **attributes):
    """A GoogleTest binary, built from NAME.cc unless `srcs` says otherwise."""
    cc_test(
        name = name,
        srcs = srcs or [name + ".cc"],
        deps = deps + [Label("//tools/bazel:test_main")],
        copts = _copts() + UNOPTIMISED + copts,
        size = size,
        **attributes
    )
