#include "examples/classify/host_op.h"

TBUF_EXPORT_OPS(classify::HostClassifier)
