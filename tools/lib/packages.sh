# shellcheck shell=bash
# Installs what the scripts lack. Source it from the repository's root.

# What does not come from Debian is kept here, outside the checkout.
TBUF_CACHE=${TBUF_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tensorbuf}

# Builds share the disk cache in $TBUF_BAZEL_CACHE, if that is set.
bazel() {
  local cache=()
  [[ -z ${TBUF_BAZEL_CACHE:-} || ! $1 =~ ^(build|test)$ ]] || cache=("--disk_cache=$TBUF_BAZEL_CACHE")
  command bazel "$1" "${cache[@]}" "${@:2}"
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Bazel looks for the optional SDKs once for each start of its server.
look_for_sdks_again() {
  ! type -P bazel >/dev/null || command bazel shutdown 2>/dev/null
}

need_debian() {
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ! command -v apt-get >/dev/null || { ((EUID != 0)) && ! command -v sudo >/dev/null; }; then
    echo "These Debian packages are needed, and installing takes apt-get and root: ${missing[*]}" >&2
    return 1
  fi
  echo "Installing ${missing[*]}" >&2
  as_root apt-get update -qq >&2
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
  look_for_sdks_again
}

# need_pypi NAME REQUIREMENT...: keeps a virtual environment in $TBUF_CACHE/NAME.
need_pypi() {
  local prefix=$TBUF_CACHE/$1
  shift
  [[ $(cat "$prefix/.installed" 2>/dev/null) != "$*" ]] || return 0
  need_debian python3-venv
  /usr/bin/python3 -m venv --clear "$prefix"
  "$prefix/bin/pip" install --quiet --disable-pip-version-check "$@" >&2
  echo "$*" >"$prefix/.installed"
}

# need_conda NAME SPEC...: keeps conda-forge's packages in $TBUF_CACHE/NAME.
need_conda() {
  local prefix=$TBUF_CACHE/$1
  shift
  [[ $(cat "$prefix/.installed" 2>/dev/null) != "$*" ]] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "Install micromamba: it fetches these from conda-forge: $*" >&2
    return 1
  fi
  rm -rf "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$@" >&2
  echo "$*" >"$prefix/.installed"
  look_for_sdks_again
}

# The mirror from which this system takes Debian's own packages.
debian_mirror() {
  # shellcheck disable=SC2016 # apt expands it.
  apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$'
}

# need_unpacked NAME ARCHITECTURE PACKAGE...: keeps the files of Debian packages in $TBUF_CACHE/NAME.
# apt works on lists of its own there, so this installs nothing and needs no root. A kernel's
# metapackage stands for the image that it depends on. $DEBIAN_SUITE names another release.
need_unpacked() {
  local prefix=$TBUF_CACHE/$1 architecture=$2 package
  shift 2
  [[ $(cat "$prefix/.installed" 2>/dev/null) != "$*" ]] || return 0
  rm -rf "$prefix"
  mkdir -p "$prefix/.apt/lists/partial"
  local apt=(-o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
    -o "Dir::State::Lists=$prefix/.apt/lists" -o "Dir::Cache=$prefix/.apt"
    -o Dir::State::Status=/dev/null -o "APT::Sandbox::User=$(id -un)")
  if [[ -n ${DEBIAN_SUITE:-} ]]; then
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]" \
      "$(debian_mirror) $DEBIAN_SUITE main" >"$prefix/.apt/sources.list"
    apt+=(-o "Dir::Etc::SourceList=$prefix/.apt/sources.list" -o Dir::Etc::SourceParts=-)
  fi
  echo "Fetching $* for $architecture" >&2
  apt-get "${apt[@]}" update -qq >&2
  for package in "$@"; do
    if [[ $package == linux-image-* ]]; then
      package=$(apt-cache "${apt[@]}" depends "$package" | awk '$1 == "Depends:" { print $2; exit }')
    fi
    (cd "$prefix/.apt" && apt-get "${apt[@]}" download -qq "$package" >&2)
    dpkg-deb --extract "$prefix/.apt/$package"_*.deb "$prefix"
  done
  rm -r "$prefix/.apt"
  echo "$*" >"$prefix/.installed"
  look_for_sdks_again
}

need_build_tools() {
  type -P bazel >/dev/null || need_debian bazel-bootstrap
  need_debian g++ libboost-dev libcli11-dev libhwy-dev nlohmann-json3-dev
  # The library reads and writes ONNX's tensors and .npz files.
  need_debian libprotozero-dev libzip-dev
  # The command reads and writes pictures.
  need_debian libexif-dev libjpeg-dev libpng-dev
}

# What builds the Vulkan backend. Vulkan Memory Allocator is one header, which Debian has since 13.
need_vulkan_sdk() {
  need_debian debian-archive-keyring glslang-tools libvulkan-dev
  [[ -n ${VMA_PATH:-} || -e /usr/include/vk_mem_alloc.h ]] ||
    DEBIAN_SUITE=trixie need_unpacked vma amd64 libvulkan-memory-allocator-dev
}

# Mesa's drivers, with lavapipe for a machine that has no GPU, unless the loader will find another.
need_vulkan_driver() {
  local manifest
  [[ -z ${VK_DRIVER_FILES:-}${VK_ICD_FILENAMES:-} ]] || return 0
  for manifest in {/etc,/usr/local/etc,/usr/local/share,/usr/share}/vulkan/icd.d/*.json; do
    [[ ! -e $manifest ]] || return 0
  done
  need_debian mesa-vulkan-drivers
}

# Mesa's lavapipe, under the validation layer where micromamba can fetch that. Debian 12's layer
# misses races between submissions.
need_vulkan_test_tools() {
  need_vulkan_sdk
  need_debian mesa-vulkan-drivers
  command -v micromamba >/dev/null || return 0
  need_conda vulkan-layers vulkan-validation-layers=1.4.341
  export TBUF_VULKAN_LAYERS=$TBUF_CACHE/vulkan-layers
}

need_demo_tools() {
  need_build_tools
  need_vulkan_sdk
  need_debian dataset-fashion-mnist zlib1g-dev
}

# Debian 12's header is too old. Without micromamba, the build goes on with no DLPack.
need_dlpack() {
  [[ -z ${DLPACK_PATH:-} ]] && command -v micromamba >/dev/null || return 0
  need_conda dlpack dlpack=1.3
  export DLPACK_PATH=$TBUF_CACHE/dlpack
}

# The build requirements of pyproject.toml, in the same versions.
need_wheel_tools() {
  need_build_tools
  need_dlpack
  need_debian python3-dev
  need_pypi wheel apache-tvm-ffi==0.1.12 hatchling==1.27.0 nanobind==2.12.0
  NANOBIND_PATH=$(echo "$TBUF_CACHE"/wheel/lib/*/site-packages/nanobind)
  PYTHON_INCLUDE_PATH=$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')
  export NANOBIND_PATH PYTHON_INCLUDE_PATH
}

# What CUDA 12 builds runs on every driver from 525 on, whereas 13 needs 580. CUDA_PATH overrides it.
need_cuda_12() {
  [[ -z ${CUDA_PATH:-} && $(/usr/local/cuda/bin/nvcc --version 2>&1) != *"release 12."* ]] || return 0
  need_conda cuda12 cuda-version=12.9 cuda-cudart-dev cuda-cudart-static cuda-nvcc-impl
  export CUDA_PATH=$TBUF_CACHE/cuda12
}

need_guest_tools() {
  need_debian busybox-static cpio libdrm-dev qemu-system-x86 xz-utils
  # Debian 12's own kernel, 6.1, has neither udmabuf nor a dma-heap.
  need_unpacked guest-kernel amd64 linux-image-6.12-amd64
  export TBUF_GUEST_KERNEL=$TBUF_CACHE/guest-kernel
}

need_aarch64_tools() {
  need_build_tools
  # The cross compiler finds the headers in /usr/include, which are the same for every processor.
  need_debian g++-aarch64-linux-gnu libgmock-dev libgtest-dev qemu-user
  need_unpacked aarch64 arm64 libgmock-dev libgtest-dev libhwy-dev libhwy1
  export TBUF_AARCH64_LIBRARIES=$TBUF_CACHE/aarch64/usr/lib/aarch64-linux-gnu
}

# Two builds of ONNX Runtime: conda-forge's, which has the headers, and the official wheel's.
need_onnxruntime() {
  need_conda onnxruntime 'onnxruntime-cpp=1.24.2=*cpu*'
  need_pypi onnx distributed==2025.10.0 huggingface-hub==0.35.3 ml_dtypes==0.5.3 numpy==2.2.6 \
    onnx==1.19.1 onnxruntime==1.23.2 pillow==11.3.0 pytest==8.4.2 safetensors==0.6.2 tqdm==4.67.1
  local wheel=("$TBUF_CACHE"/onnx/lib/*/site-packages/onnxruntime/capi/libonnxruntime.so.*)
  export TBUF_ONNXRUNTIME=${wheel[0]} TBUF_TEST_CONDA_ONNXRUNTIME=$TBUF_CACHE/onnxruntime/lib
  export TBUF_TEST_ONNX_PYTHON=$TBUF_CACHE/onnx/bin/python
}

# examples/resnet's photograph, and its model with weights from Hugging Face.
need_resnet() {
  need_debian python-matplotlib-data
  need_onnxruntime
  export TBUF_TEST_RESNET=$TBUF_CACHE/resnet
  [[ $TBUF_TEST_RESNET/labels.txt -nt examples/resnet/export.py ]] ||
    "$TBUF_TEST_ONNX_PYTHON" examples/resnet/export.py "$TBUF_TEST_RESNET" >&2
}

# A published model with dynamic shapes, from Hugging Face.
need_minilm() {
  need_onnxruntime
  export TBUF_TEST_MINILM=$TBUF_CACHE/minilm/onnx/model.onnx
  [[ -e $TBUF_TEST_MINILM ]] || "$TBUF_CACHE/onnx/bin/hf" download --quiet \
    --local-dir "$TBUF_CACHE/minilm" Xenova/all-MiniLM-L6-v2 onnx/model.onnx >&2
}

# What examples/cameras and the tests of the frames' interop headers need.
need_cameras() {
  need_debian gstreamer1.0-plugins-base gstreamer1.0-tools libgstreamer-plugins-base1.0-dev \
    libopencv-imgproc-dev pkg-config
  need_resnet
}

need_bench_tools() {
  need_build_tools
  need_debian libbenchmark-dev libdnnl-dev libopencv-dnn-dev libunilog-dev libvart-dev libxir-dev
  need_debian libopencv-imgproc-dev libyuv-dev
  need_onnxruntime
}

# The newest oneDNN and OpenCV, for the figures of copies. The tests race Debian's.
need_newest_peers() {
  need_conda peers onednn=3.13.4 libopencv=5.0.0
  export TBUF_PEERS_PATH=$TBUF_CACHE/peers
}

need_test_tools() {
  need_demo_tools
  need_bench_tools
  need_debian libegl-dev libxrt-dev uuid-dev
  need_vulkan_test_tools
  need_dlpack
  need_debian libprotobuf-dev libunilog-dev libvart-dev libxir-dev
  need_debian libonnx-testdata
  need_debian ocl-icd-opencl-dev pocl-opencl-icd valgrind
  need_onnxruntime
  need_resnet
  need_minilm
  need_cameras
  need_guest_tools
  need_wheel_tools
  need_debian cmake libbenchmark-dev libgmock-dev libgtest-dev make pkg-config
  need_pypi python ml_dtypes==0.5.3 numpy==2.2.6 pytest==8.4.2 safetensors==0.6.2
  # Bazel's sandbox hides the environment, so .bazelrc passes this on to the tests.
  export TBUF_TEST_PYTHON=$TBUF_CACHE/python/bin/python
}

need_package_test_tools() {
  need_test_tools
  need_lint_tools
  need_debian bazel-bootstrap
  need_conda bazel7 bazel=7.7.1
  # PyPI's PyTorch brings gigabytes of CUDA. This one, with the wheel's Python, is under 200 MB.
  need_conda torch "python=${PYTHON_INCLUDE_PATH##*python}" 'pytorch=2.10.0=cpu_generic*' \
    numpy=2.2.6 pytest=8.4.2
  export TBUF_TEST_BAZEL7=$TBUF_CACHE/bazel7 TBUF_TEST_TORCH_PYTHON=$TBUF_CACHE/torch/bin/python
  export TBUF_TEST_MYPY=$TBUF_CACHE/linters/bin/mypy
}

need_lint_tools() {
  need_debian clang-format-19 clang-tidy-22 git libclang-rt-22-dev shellcheck
  need_conda buildifier buildifier=8.5.1
  need_pypi linters hatchling==1.27.0 mypy==1.18.2 numpy==2.2.6 ruff==0.14.0 safetensors==0.6.2
  PATH=$TBUF_CACHE/buildifier/bin:$TBUF_CACHE/linters/bin:$PATH
}
