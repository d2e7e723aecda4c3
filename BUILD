exports_files([
    "LICENSE",
    "MODULE.bazel",
])

filegroup(
    name = "manual",
    srcs = ["README.md"] + glob(["docs/*.md"]),
    visibility = ["//tools/build/docs:__pkg__"],
)
