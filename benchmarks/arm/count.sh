#!/usr/bin/env bash
# Counts the instructions that copies and `preprocess` take on aarch64, beside libyuv and oneDNN,
# under qemu-user. docs/arm.md has the method, and --help lists the arguments.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=tools/lib/packages.sh
source tools/lib/packages.sh
need_aarch64_tools
need_debian debian-archive-keyring python3
# Debian 13's peers, and the libraries that they need.
DEBIAN_SUITE=trixie need_unpacked aarch64-peers arm64 \
  libyuv-dev libdnnl-dev libdnnl3.6 libc6 libstdc++6 libgcc-s1 libgomp1
peers=$TBUF_CACHE/aarch64-peers/usr

built=$(mktemp -d)
trap 'rm -rf "$built"' EXIT
bazel build --config=aarch64 //:libtbuf.so.1
cp bazel-bin/libtbuf.so.1 "$built"
flags=(-std=c++20 -O1 -Wall -Wextra -Wno-missing-field-initializers -Wno-psabi -I.)
g++ "${flags[@]}" -shared -fPIC benchmarks/arm/block_counter.cc -o "$built/block_counter.so"
aarch64-linux-gnu-g++ "${flags[@]}" -Iinclude -isystem "$peers/include" benchmarks/arm/workloads.cc \
  "$built/libtbuf.so.1" "$peers"/lib/aarch64-linux-gnu/{libyuv.a,libdnnl.so} \
  -Wl,--allow-shlib-undefined,-rpath,"$built" -o "$built/workloads"

echo "Counting. All the works take about half a minute." >&2
QEMU_LD_PREFIX=$peers PYTHONPATH=benchmarks python3 -B benchmarks/arm/arm_report.py "$built" "$@"
