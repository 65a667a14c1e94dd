"""The installed tree: from tools/install.sh, from the tarball and from the .deb."""

import json
import shlex
import shutil
import subprocess
import tarfile

import numpy as np
import pytest
from support import (
    CHECKOUT,
    CONSUMER,
    NORMALISED,
    PIPELINE,
    VERSION,
    attempt,
    check_consumer,
    run,
    search_path,
)

INSTALL = CHECKOUT / "tools/install.sh"


@pytest.fixture(scope="module")
def tarball(packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tarball") / "a folder with spaces"
    folder.mkdir()
    run("tar", "--extract", "--file", packages.tarball, "--directory", folder)
    return folder / f"tensorbuf-{VERSION}"


@pytest.fixture(scope="module")
def deb(packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    run("dpkg-deb", "--extract", packages.deb, folder)
    return folder / "usr"


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    """Installed by a relative path, a second time over the first, and then moved."""
    folder = tmp_path_factory.mktemp("installed")
    for _ in range(2):
        subprocess.run([INSTALL, "first place"], cwd=folder, check=True)
    return (folder / "first place").rename(folder / "second")


@pytest.fixture(params=["tarball", "deb", "moved"])
def prefix(request):
    return request.getfixturevalue(request.param)


def pkg_config(prefix, *query):
    return shlex.split(run("pkg-config", *query, "tbuf", PKG_CONFIG_PATH=prefix / "lib/pkgconfig"))


def test_the_command_runs_a_pipeline(prefix, tmp_path):
    np.save(tmp_path / "in.npy", np.array([[[[10, 20, 30], [40, 50, 60]]]], np.uint8))
    flags = ["--device", "sim", "--input", "image=in.npy", "--output", "normalised=out.npy"]
    run(prefix / "bin/tbuf", "run", PIPELINE, *flags, cwd=tmp_path)
    assert np.load(tmp_path / "out.npy").ravel().tolist() == NORMALISED


def test_every_installed_backend_loads(prefix):
    listed = json.loads(run(prefix / "bin/tbuf", "devices", "--json"))
    plugins = {file.stem.split("_")[2] for file in prefix.glob("lib/tbuf/libtbuf_backend_*.so")}
    assert plugins >= {"phys", "xrt"}
    assert {device["backend"] for device in listed} == {"cpu", "sim", *plugins}
    assert not [device for device in listed if "libtbuf_backend" in (device["reason"] or "")]


def test_no_plugin_or_interop_header_is_left_out(tarball):
    built = {file.name for file in CHECKOUT.glob("bazel-bin/[bo][ap]*/*/libtbuf_*.so")}
    assert {file.name for file in tarball.glob("lib/tbuf/*")} == built
    for header in CHECKOUT.glob("include/tbuf/interop/*.hpp"):
        has_plugin = any(tarball.glob(f"lib/tbuf/libtbuf_*_{header.stem.split('_')[0]}.so"))
        is_wanted = has_plugin or header.stem in {"gstreamer", "opencv", "tensorrt", "v4l2"}
        assert (tarball / "include/tbuf/interop" / header.name).exists() == is_wanted


def test_headers_include_only_installed_headers(tarball):
    lines = [
        line for file in tarball.glob("include/**/*.h*") for line in file.read_text().split("\n")
    ]
    included = {line.split('"')[1] for line in lines if line.startswith('#include "')}
    assert "tbuf/abi/base.h" in included
    assert [name for name in included if not (tarball / "include" / name).exists()] == []


def test_the_command_looks_for_libraries_only_in_its_tree(tarball):
    assert search_path(tarball / "bin/tbuf") == ["$ORIGIN/../lib"]
    assert search_path(tarball / "lib/libtbuf.so") == []


def test_one_version(packages, tarball):
    assert run(tarball / "bin/tbuf", "--version").split() == ["tbuf", VERSION]
    assert pkg_config(tarball, "--modversion") == [VERSION]
    assert run("dpkg-deb", "--field", packages.deb, "Version").strip() == VERSION
    assert packages.tarball.name.startswith(f"tensorbuf-{VERSION}-")
    assert packages.wheel.name.startswith(f"tensorbuf-{VERSION}-cp3")


def test_files_are_roots_and_readable_by_all(packages):
    with tarfile.open(packages.tarball) as archive:
        modes = {(file.uid, file.mode) for file in archive if not file.issym()}
    assert modes == {(0, 0o644), (0, 0o755)}


def test_the_licence_is_in_both(tarball, deb):
    licence = (CHECKOUT / "LICENSE").read_text()
    assert (tarball / "share/doc/tensorbuf/LICENSE").read_text() == licence
    assert (deb / "share/doc/tensorbuf/copyright").read_text() == licence


def test_the_deb_needs_no_sdk(packages):
    def names(field):
        listed = run("dpkg-deb", "--field", packages.deb, field)
        return {entry.split()[0] for entry in listed.split(",")}

    pictures = {"libexif12", "libjpeg62-turbo", "libpng16-16"}
    assert names("Depends") - {"libgcc-s1"} == {"libc6", "libstdc++6", *pictures}
    assert any("xrt" in name for name in names("Suggests"))


def test_the_library_needs_only_the_run_time_libraries(tarball):
    needed = run("patchelf", "--print-needed", tarball / "lib/libtbuf.so").split()
    stems = {name.split(".")[0] for name in needed if not name.startswith("ld-linux")}
    assert "libc" in stems and stems <= {"libc", "libgcc_s", "libm", "libstdc++"}


def test_cmake_builds_a_program_and_a_plugin(tarball, tmp_path):
    source = shutil.copytree(CONSUMER, tmp_path / "source")
    shutil.copy(CHECKOUT / "examples/backend/toy.cc", source)
    run("cmake", "-S", source, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={tarball}")
    run("cmake", "--build", tmp_path, "--parallel", "2")
    check_consumer(tmp_path / "main")
    check_consumer(tmp_path / "main", device="toy", TBUF_PLUGIN_PATH=tmp_path)


@pytest.mark.parametrize(
    ("wanted", "found"),
    [
        (f"{VERSION} EXACT", True),
        (VERSION.split(".")[0], True),
        (f"0...{VERSION}", True),
        (f"0...<{VERSION}", False),
        (f"{VERSION}.1", False),
        ("99", False),
    ],
)
def test_cmake_checks_the_version(deb, tmp_path, wanted, found):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.19)\nproject(p NONE)\n"
        + f"find_package(tbuf {wanted} REQUIRED)\n" * 2
    )
    result = attempt("cmake", ".", f"-DCMAKE_PREFIX_PATH={deb}", cwd=tmp_path)
    assert (result.returncode == 0) == found, result.stderr
    assert found or f"version: {VERSION}" in result.stderr


def test_pkg_config_builds_a_program(prefix, tmp_path):
    flags = pkg_config(prefix, "--cflags", "--libs")
    run("g++", "-std=c++20", CONSUMER / "main.cc", *flags, "-o", tmp_path / "main")
    check_consumer(tmp_path / "main")


def test_a_program_that_was_linked_with_release_1_runs(moved, tmp_path):
    flags = [f"-I{CHECKOUT}/tests/surface/v1", *pkg_config(moved, "--libs")]
    run("g++", "-std=c++20", CONSUMER / "main.cc", *flags, "-o", tmp_path / "main")
    run("patchelf", "--replace-needed", "libtbuf.so.1", "libtbuf.so", tmp_path / "main")
    assert (moved / "lib/libtbuf.so").readlink().name == "libtbuf.so.1"
    check_consumer(tmp_path / "main")


@pytest.mark.parametrize("arguments", [[], [""], ["--help"], ["a", "b"]])
def test_install_wants_one_prefix(arguments, tmp_path):
    result = attempt(INSTALL, *arguments, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (2, "usage: tools/install.sh PREFIX\n")
    assert list(tmp_path.iterdir()) == []


def test_install_writes_nothing_where_it_cannot_finish(tmp_path):
    (tmp_path / "lib").write_text("a file")
    result = attempt(INSTALL, tmp_path)
    assert result.returncode == 1
    assert f"Cannot install into {tmp_path}/lib" in result.stderr
    assert list(tmp_path.iterdir()) == [tmp_path / "lib"]
