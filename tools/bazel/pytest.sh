#!/usr/bin/env bash
# Runs a pytest file as a Bazel test.
exec "${TBUF_TEST_PYTHON:?is not set: run the tests through tools/test.sh}" -B -m pytest -q -rs \
  -p no:cacheprovider --basetemp="$TEST_TMPDIR/pytest" --junitxml="$XML_OUTPUT_FILE" "$@"
