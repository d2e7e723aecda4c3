load("//tools/bazel:rules.bzl", "weir_binary", "weir_test")

# Each library holds the socket layer, which has no global state. So either works alone, with no
# need of the other's backend, and a program that links both may get its calls from either.
[
    weir_binary(
        name = "lib%s.so" % name,
        additional_linker_inputs = [name + ".map"],
        features = ["-supports_start_end_lib"],  # Only gold has it.
        linkopts = [
            "-fuse-ld=bfd",  # gold exports whatever SystemC could use, despite the script.
            "-Wl,-soname,lib%s.so.0" % name,
            "-Wl,--version-script=$(location %s.map)" % name,
            "-Wl,-Bsymbolic-functions",
            "-Wl,-z,nodelete",  # A thread and exit handlers outlive dlclose().
        ],
        linkshared = True,
        visibility = ["//visibility:public"],
        deps = [backend],
    )
    for name, backend in [
        ("weir", "//backends/verbs"),
        ("weir-sim", "//backends/sim:world"),
    ]
]

weir_test(
    name = "exports_test",
    data = glob(["*.symbols"]) + [
        ":libweir.so",
        ":libweir-sim.so",
        "//tools/preload:exports.lds",
        "//tools/preload:libweir-preload.so",
    ],
    tags = ["no-sanitizer"],  # Instrumented libraries need and export more.
    deps = [
        "//backends/sim:world",
        "//props/testing:shell",
    ],
)

# tools/build/packaging/check-install builds this against the installed tree.
weir_test(
    name = "both_backends_test",
    deps = [
        "//backends/sim:world",
        "//backends/verbs",
    ],
)
