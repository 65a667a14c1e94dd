#!/usr/bin/env bash
# tools/fuzz.sh [SECONDS [TARGET...]] runs the parsers' fuzzers side by side, under ASan and UBSan.
# The default is ten minutes of npy, npz, pb, safetensors, tensor, uri and pipeline. The inputs
# that they keep, their logs and their findings are in $TBUF_CACHE/fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tools/lib/packages.sh
source tools/lib/packages.sh
need_build_tools
need_debian clang-19 libclang-rt-19-dev python3-numpy

seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]})) || targets=(npy npz pb safetensors tensor uri pipeline)
work=$TBUF_CACHE/fuzz

fuzzers=("${targets[@]/%/_fuzzer}")
bazel build --config=fuzz "${fuzzers[@]/#///tests/fuzz:}"
built=$(readlink -f bazel-bin)/tests/fuzz
/usr/bin/python3 -B tests/fuzz/write_seeds.py "$work"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
declare -A pids
for target in "${targets[@]}"; do
  TMPDIR=$scratch TBUF_PLUGIN_PATH='' "$built/${target}_fuzzer" "$work/$target" \
    -max_total_time="$seconds" -timeout=25 -malloc_limit_mb=100 \
    -artifact_prefix="$work/$target-" >"$work/$target.log" 2>&1 &
  pids[$target]=$!
done

status=0
for target in "${targets[@]}"; do
  if wait "${pids[$target]}"; then
    echo "$target: $(tail -n 1 "$work/$target.log")"
  else
    echo "$target: a finding; see $work/$target.log"
    status=1
  fi
done
exit $status
