#!/usr/bin/env bash
# The run.sh of the folder that tools/gpu_check.sh packs. It prints the log of any check that fails,
# and ends with a table. Logs are kept in the folder given as its argument, if there is one.
set -uo pipefail

logs=$(realpath -m "${1:-$(mktemp -d)}")
mkdir -p "$logs" && cd "$(dirname "$0")" || exit 1
export LD_LIBRARY_PATH=$PWD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export TBUF_TEST_DEVICES=cuda:0 FASHION_MNIST=$PWD/classify
unset TBUF_PLUGIN_PATH

table=()
status=0

row() { table+=("$(printf '%-18s %s' "$1" "$2")"); }

# check NAME COMMAND...
check() {
  local name=$1 log=$logs/$1.log start=$SECONDS skipped
  shift
  echo "Running $name" >&2
  if "$@" >"$log" 2>&1; then
    # As GoogleTest and `tbuf check` count them.
    skipped=$(sed -En 's/^\[  SKIPPED \] ([0-9]+) test.*|.* failed, ([1-9][0-9]*) skipped$/, \1\2 skipped/p' "$log")
    row "$name" "passed in $((SECONDS - start)) s$skipped"
  else
    [[ $name == benchmark ]] || tail -n 40 "$log"
    row "$name" "FAILED: see $log"
    status=1
  fi
}

# sanitize NAME TOOL TESTS
sanitize() {
  if command -v compute-sanitizer >/dev/null; then
    check "$1-$2" compute-sanitizer --tool "$2" --error-exitcode 1 "bin/$1_test" --gtest_filter="$3"
  else
    row "$1-$2" "skipped: compute-sanitizer is not on the PATH"
  fi
}

# It fails if the GPU's labels are not the CPU's. The last column is the bytes staged.
# shellcheck disable=SC2317 # `check` calls it.
classify() {
  local table
  table=$(bin/classify classify/pipeline.json) && echo "$table" &&
    [[ $(grep -c '^cuda:0 .* 0$' <<<"$table") == 2 ]]
}

check conformance bin/tbuf check cuda:0
for name in kernels frames; do
  check $name "bin/${name}_test"
  sanitize $name memcheck '*'
  sanitize $name racecheck '*Tiles*'
done
check runtime bin/runtime_test
check process bin/process_test
check everyday bin/cuda_test
if [[ -e bin/dlpack_cuda_test ]]; then
  check dlpack bin/dlpack_cuda_test
else
  row dlpack "skipped: it was built without DLPack's header"
fi
check classify classify
check benchmark bin/benchmark

echo
cat "$logs/benchmark.log"
echo
printf '%s\n' "${table[@]}"
exit $status
