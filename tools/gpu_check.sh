#!/usr/bin/env bash
# Checks the CUDA backend on a real GPU.
#
#   tools/gpu_check.sh              packs a folder and runs it here
#   tools/gpu_check.sh --pack DIR   only packs. Copy DIR to a machine with a GPU, which needs neither
#                                   Bazel nor a network, and run DIR/run.sh there.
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

cd "$(dirname "$0")/.."
# shellcheck source=tools/lib/packages.sh
source tools/lib/packages.sh
need_demo_tools
need_dlpack
need_debian libgmock-dev libgtest-dev

# pack FOLDER TARGET...
pack() {
  local folder=$bundle/$1 target path
  shift
  bazel build "$@"
  for target in "$@"; do
    path=${target#//}
    install -D --strip --target-directory="$folder" "bazel-bin/${path/://}"
  done
}

pack lib //:libtbuf.so.1
pack lib/tbuf //backends/cuda:libtbuf_backend_cuda.so //examples/classify:libtbuf_op_classifier.so
pack bin //benchmarks/cuda:benchmark //tests/backends/cuda:{frames,kernels,process,runtime}_test
pack bin //tools/tbuf:tbuf //examples/classify:classify //tests/everyday:cuda_test
[[ -z ${DLPACK_PATH:-} ]] || pack bin //tests/core/io:dlpack_cuda_test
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

mebibytes=$(du -sm "$bundle" | cut -f1)
if ((mebibytes >= 50)); then
  echo "The folder takes $mebibytes MiB, and must stay under 50" >&2
  exit 1
fi
if (($# == 0)); then "$bundle/run.sh"; else echo "Packed $mebibytes MiB. Run $2/run.sh on the GPU."; fi
