#!/usr/bin/env bash
# Checks the CUDA and Vulkan backends on a real GPU, and writes gpu_check.log.
#
#   tools/gpu_check.sh              packs a folder and runs it here
#   tools/gpu_check.sh --pack DIR   only packs. Copy DIR to a machine with a GPU, which needs neither
#                                   Bazel nor a network, and run DIR/run.sh there.
#
# PYTHON names the interpreter to build the Python package for, which should have PyTorch or CuPy.
set -euo pipefail

if (($# == 2)) && [[ $1 == --pack ]]; then
  bundle=$(realpath -m "$2")
  if [[ -e $bundle && -n $(ls -A "$bundle") ]]; then
    echo "$2 is not empty" >&2
    exit 1
  fi
elif (($# == 0)); then
  bundle=$(mktemp -d)
  trap 'rm -rf "$bundle"' EXIT
else
  echo "usage: $0 [--pack DIR]" >&2
  exit 2
fi

log=$PWD/gpu_check.log
cd "$(dirname "$0")/.."
# shellcheck source=tools/lib/packages.sh
source tools/lib/packages.sh
need_demo_tools
need_wheel_tools
need_cuda_12
need_debian libgmock-dev libgtest-dev
if [[ -n ${PYTHON:-} ]]; then
  PYTHON_INCLUDE_PATH=$("$PYTHON" -c 'import sysconfig; print(sysconfig.get_path("include"))')
fi

# A driver that is older than the toolkit cannot compile its PTX, so the folder has machine code for
# every family of GPUs that the toolkit knows. Jetson Thor is 101 in CUDA 12, and 110 in CUDA 13.
known=$("${CUDA_PATH:-/usr/local/cuda}/bin/nvcc" --list-gpu-code)
families=$(sed -En 's/^sm_(75|80|87|90|100|101|110|120)$/\1/p' <<<"$known" | sort -n | xargs)
export TBUF_CUDA_ARCHITECTURES=${TBUF_CUDA_ARCHITECTURES:-$families}

# pack FOLDER TARGET...
pack() {
  local folder=$bundle/$1 target path
  shift
  bazel build --output_groups=default "$@" # This leaves out what tests need on the double.
  for target in "$@"; do
    path=${target#//}
    install -D --strip --target-directory="$folder" "bazel-bin/${path/://}"
  done
}

pack lib //:libtbuf.so.1
pack lib/tbuf //backends/cuda:libtbuf_backend_cuda.so //examples/classify:libtbuf_op_classifier.so
pack lib/tbuf //backends/vulkan:libtbuf_backend_vulkan.so
pack bin //benchmarks/cuda:benchmark //tests/backends/cuda:{frames,kernels,process,runtime}_test
pack bin //tools/tbuf:tbuf //examples/classify:classify //tests/everyday:cuda_test
if [[ -n ${DLPACK_PATH:-} ]]; then
  pack bin //tests/core/io:dlpack_cuda_test
  pack "${PYTHON_INCLUDE_PATH##*/}/tensorbuf" //python:__init__.so
fi
install -D --mode=644 --target-directory="$bundle/classify" \
  examples/classify/{pipeline.json,weights.safetensors} /usr/share/datasets/fashion-mnist/t10k-* \
  /usr/share/doc/dataset-fashion-mnist/copyright
# The GPU's machine may lack the libraries with which the command reads pictures.
ldd "$bundle/bin/tbuf" | awk '$1 ~ /^lib(exif|jpeg|png)/ { print $3 }' | while read -r library; do
  install --mode=644 "$library" "$bundle/lib"
  package=$(dpkg-query --search "$(realpath "$library")" | cut -d: -f1)
  install -D --mode=644 "/usr/share/doc/$package/copyright" "$bundle/licences/$package"
done
install tests/backends/cuda/run_on_gpu.sh "$bundle/run.sh"
install --mode=644 tests/backends/cuda/exchange_on_gpu.py "$bundle/exchange.py"

mebibytes=$(du -sm "$bundle" | cut -f1)
if ((mebibytes >= 50)); then
  echo "The folder takes $mebibytes MiB, and must stay under 50" >&2
  exit 1
fi
if (($# == 0)); then
  "$bundle/run.sh" "$log"
else
  echo "Packed $mebibytes MiB. Run $2/run.sh on the GPU."
fi
