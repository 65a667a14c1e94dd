"""What a WORKSPACE calls to build tensorbuf: this one, or one that depends on it."""

load(":aarch64.bzl", "aarch64_toolchain")
load(":cuda.bzl", "cuda_toolkit")
load(":dlpack.bzl", "dlpack_repository")
load(":engines.bzl", "onnxruntime_repository", "vart_repository")
load(":media.bzl", "gstreamer_repository", "opencv_repository")
load(":nanobind.bzl", "nanobind_repository")
load(":offline.bzl", "offline_rule_sets")
load(":opencl.bzl", "opencl_repository")
load(":peers.bzl", "peers_repository")
load(":vulkan.bzl", "vulkan_repository")
load(":xrt.bzl", "xrt_repository")

def tensorbuf_workspace():
    """Declares the stand-in rule sets, and looks for the optional SDKs."""
    offline_rule_sets()
    aarch64_toolchain(name = "tbuf_aarch64")
    cuda_toolkit(name = "local_cuda")
    gstreamer_repository(name = "tbuf_gstreamer")
    nanobind_repository(name = "tbuf_nanobind")
    onnxruntime_repository(name = "tbuf_onnxruntime")
    opencl_repository(name = "tbuf_opencl")
    opencv_repository(name = "tbuf_opencv")
    peers_repository(name = "tbuf_peers")
    vart_repository(name = "tbuf_vart")
    vulkan_repository(name = "tbuf_vulkan")
    xrt_repository(name = "tbuf_xrt")
    dlpack_repository(name = "tbuf_dlpack")
