#!/usr/bin/env bash
# Formats the sources in place. With --check it changes nothing, and fails if it would.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tools/lib/packages.sh
source tools/lib/packages.sh
need_lint_tools

sources() { git ls-files -z --cached --others --exclude-standard -- "$@"; }
cpp=('*.h' '*.hpp' '*.c' '*.cc' '*.cu' '*.cuh')
starlark=(WORKSPACE BUILD '*/BUILD' '*.bzl')
buildifier=(buildifier "--warnings=-native-cc-binary,-native-cc-library,-native-cc-test,-native-cc-import,-native-cc-info,-native-cc-common,-native-sh-test,-native-sh-binary,-native-sh-library,-native-py,-function-docstring-args,-function-docstring-return")

if [[ ${1:-} == --check ]]; then
  sources "${cpp[@]}" | xargs -0 clang-format-19 --dry-run --Werror
  sources "${starlark[@]}" | xargs -0 "${buildifier[@]}" --mode=check --lint=warn
  sources '*.py' '*.pyi' | xargs -0 -r ruff format --quiet --no-cache --check
else
  sources "${cpp[@]}" | xargs -0 clang-format-19 -i
  sources "${starlark[@]}" | xargs -0 "${buildifier[@]}" --lint=warn
  sources '*.py' '*.pyi' | xargs -0 -r ruff format --quiet --no-cache
fi
