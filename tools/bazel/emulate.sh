#!/bin/sh
# Runs an aarch64 test under qemu-user. A death test starts itself again through its argv[0], which
# the kernel could not run, so this script stands in for that.
if [ -z "${TBUF_EMULATED_TEST:-}" ]; then
  export TBUF_EMULATED_TEST="$1"
  shift
fi
# Kria's Cortex-A53 has NEON and no SVE, and emulates several times faster than the default.
exec qemu-aarch64 -cpu cortex-a53 -L /usr/aarch64-linux-gnu -0 "$0" \
  -E "LD_LIBRARY_PATH=$TBUF_AARCH64_LIBRARIES" "$TBUF_EMULATED_TEST" "$@"
