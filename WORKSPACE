workspace(name = "weir")

load("//tools/bazel:offline.bzl", "offline_repositories")

offline_repositories()
