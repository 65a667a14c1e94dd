#!/usr/bin/env bash
# Runs the benchmarks beside their peers, prints the ratios with their targets, and draws the chart.
# With --update-docs, the tables and the chart go into docs/performance.md. Other arguments go to
# Google Benchmark, as --benchmark_filter=copy/normalize does. With --frames first, it runs only
# the benchmarks of `preprocess`, whose table is in docs/frames.md. With --calls first, it leaves
# out the copies. With --vulkan first, it runs only the Vulkan backend's, and takes a URI and a
# number of rounds. With --serving first, it runs only models from Python beside plain ONNX Runtime,
# whose table is in docs/engines.md.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tools/lib/packages.sh
source tools/lib/packages.sh

if [[ ${1:-} == --vulkan ]]; then
  need_build_tools
  need_vulkan_sdk
  need_vulkan_driver
  bazel build //backends/vulkan:libtbuf_backend_vulkan.so //benchmarks/vulkan:benchmark
  TBUF_PLUGIN_PATH=bazel-bin/backends/vulkan exec bazel-bin/benchmarks/vulkan/benchmark "${@:2}"
fi

if [[ ${1:-} == --serving ]]; then
  need_test_tools
  bazel build //python:site
  echo "Measuring serving, for about half a minute." >&2
  PYTHONPATH=bazel-bin/python/site:examples/decode exec "$TBUF_TEST_ONNX_PYTHON" -B \
    benchmarks/serving/serving_report.py "${@:2}"
fi

need_bench_tools

bench_frames() {
  bazel build //benchmarks/frames
  echo "Measuring frames, for about half a minute." >&2
  PYTHONPATH=benchmarks "$TBUF_TEST_ONNX_PYTHON" -B benchmarks/frames/frames_report.py \
    bazel-bin/benchmarks/frames/frames "$@"
}

if [[ ${1:-} == --frames ]]; then
  shift
  [[ ${1:-} != --update-docs ]] || set -- --page docs/frames.md "${@:2}"
  bench_frames "$@"
  exit
fi

races=.
if [[ ${1:-} == --calls ]]; then
  races='^(call|growth|busy)/'
  shift
fi

results=$TBUF_CACHE/benchmarks
outputs=(--chart "$results/performance.svg")
if [[ ${1:-} == --update-docs ]]; then
  if (($# > 1)); then
    echo "--update-docs takes no other argument: the page holds one whole run" >&2
    exit 2
  fi
  outputs=(--chart docs/performance.svg --page docs/performance.md)
  shift
fi

bazel build //benchmarks
mkdir -p "$results"
rm -f "$results/results.json"
echo "Measuring. A whole run takes about three minutes." >&2
# A wrong result fails the report, which names it.
TBUF_THREADS=1 bazel-bin/benchmarks/benchmarks --benchmark_repetitions=6 \
  --benchmark_enable_random_interleaving --benchmark_filter="$races" \
  --benchmark_out="$results/results.json" "$@" >"$results/log.txt" || true
python3 -B benchmarks/report.py "$results/results.json" "${outputs[@]}"
printf '\nAll times are in %s, and the chart of copies is %s\n' "$results/results.json" "${outputs[1]}" >&2
