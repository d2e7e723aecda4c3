"""Fuzz targets, which tools/fuzz-parsers runs under libFuzzer."""

load("//tools/bazel:rules.bzl", "weir_test")

def weir_fuzz_test(name, deps):
    """Runs NAME.cc on each line of NAME.seeds and on variations of it, so that it cannot rot."""
    weir_test(
        name = name,
        data = [name + ".seeds"],
        env = {"SEEDS": "$(rootpath %s.seeds)" % name},
        tags = ["libfuzzer"],
        deps = deps + [Label("//props/parsers:fuzz")],
    )
