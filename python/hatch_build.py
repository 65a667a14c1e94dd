"""Has Bazel build the wheel's files, for the interpreter that runs this."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def package_folder(project: str, package: str) -> str:
    return str(distribution(project).locate_file(package))


def bazel_environment() -> dict[str, str]:
    headers = Path(sysconfig.get_path("include"))
    if not (headers / "Python.h").exists():
        raise SystemExit(f"{headers} has no Python.h; on Debian, install python3-dev")
    return {
        "DLPACK_PATH": package_folder("apache-tvm-ffi", "tvm_ffi"),
        **os.environ,
        "NANOBIND_PATH": package_folder("nanobind", "nanobind"),
        "PYTHON_INCLUDE_PATH": str(headers),
    }


def build_package(root: Path, scratch: Path) -> Path:
    """Returns the folder that holds the package's files."""
    if shutil.which("bazel") is None:
        raise SystemExit(
            "Building tensorbuf takes Bazel. On Debian: apt-get install bazel-bootstrap g++ "
            "libboost-dev libhwy-dev libprotozero-dev libzip-dev nlohmann-json3-dev python3-dev"
        )
    # A checkout that is being worked in keeps its build. pip's clone must leave nothing behind.
    keep = (root / "bazel-out").exists()
    bazel = ["bazel"] if keep else ["bazel", f"--output_base={scratch}/output"]
    options = [] if keep else ["--symlink_prefix=/"]
    if cache := os.environ.get("TBUF_BAZEL_CACHE"):
        options.append(f"--disk_cache={cache}")
    elif not keep:
        # A newer compiler's warning must not stop an install. The flag is part of a cache's keys.
        options.append("--define=tbuf_warnings=shown")
    environment = bazel_environment()

    def run(*arguments: str) -> str:
        return subprocess.check_output([*bazel, *arguments], cwd=root, env=environment, text=True)

    try:
        run("build", *options, "//python:site")
        return Path(run("info", "bazel-bin").strip()) / "python/site/tensorbuf"
    finally:
        if not keep:
            run("shutdown")


class BazelHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        package = build_package(Path(self.root), Path(self.scratch.name))
        build_data.update(pure_python=False, infer_tag=True)
        build_data["force_include"][str(package)] = "tensorbuf"
