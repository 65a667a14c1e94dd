#include "tests/core/runner/own_preprocess.h"

TBUF_EXPORT_OPS(tbuf::test_ops::OwnPreprocess)
