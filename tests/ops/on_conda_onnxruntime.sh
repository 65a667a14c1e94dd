#!/usr/bin/env bash
# Runs a test on conda-forge's ONNX Runtime, which needs the newer C++ library that lies beside it.
folder=${TBUF_TEST_CONDA_ONNXRUNTIME:?is not set: run the tests through tools/test.sh}
TBUF_ONNXRUNTIME=$folder/libonnxruntime.so LD_PRELOAD=$folder/libstdc++.so.6 exec "$@"
