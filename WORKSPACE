workspace(name = "tensorbuf")

load("//tools/bazel:workspace.bzl", "tensorbuf_workspace")

tensorbuf_workspace()
