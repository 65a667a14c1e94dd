#!/usr/bin/env bash
# Runs a pytest file as a Bazel test. The first argument is the variable that names the Python.
python=${!1:?is not set: run the tests through tools/test.sh}
shift
exec "$python" -B -m pytest -q -rs \
  -p no:cacheprovider --basetemp="$TEST_TMPDIR/pytest" --junitxml="$XML_OUTPUT_FILE" "$@"
