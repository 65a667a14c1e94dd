#!/usr/bin/env bash
# Makes the packages, installs each outside the checkout, and runs a pipeline with it. Arguments go
# to pytest. Builds in other folders share the Bazel disk cache in $TBUF_BAZEL_CACHE, if it is set.
set -euo pipefail
tests=$(realpath "$(dirname "$0")/../tests/packages")
caller=$PWD
cd "$tests/../.."
# shellcheck source=tools/lib/packages.sh
source tools/lib/packages.sh
need_package_test_tools

cd "$caller"
exec "$TBUF_TEST_PYTHON" -B -m pytest -q -rs -p no:cacheprovider --durations=5 "$tests" "$@"
