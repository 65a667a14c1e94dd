#!/usr/bin/env bash
# Cross-compiles the core and the cpu, sim and phys backends for aarch64, and runs their tests under
# qemu-user. Any arguments go to `bazel test` in place of those targets.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tools/lib/packages.sh
source tools/lib/packages.sh
need_aarch64_tools

if (($# == 0)); then
  folders='//tests/core/... + //tests/backends/cpu/... + //tests/backends/sim/... + //tests/backends/phys/...'
  tests=$(bazel query "let all = kind(cc_test, $folders) in \$all - attr(tags, no_emulator, \$all)")
  mapfile -t targets <<<"$tests"
  set -- "${targets[@]}"
fi

# Kria's Cortex-A53 has NEON and no SVE, and emulates several times faster than the default.
bazel test --config=aarch64 --run_under=qemu-aarch64 --test_env=QEMU_CPU=cortex-a53 \
  --test_env=QEMU_LD_PREFIX=/usr/aarch64-linux-gnu \
  --test_env=QEMU_SET_ENV="LD_LIBRARY_PATH=$TBUF_AARCH64_LIBRARIES" "$@"
