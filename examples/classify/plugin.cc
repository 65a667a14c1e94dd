#include "examples/classify/host_op.h"

#ifdef CLASSIFY_WITH_CUDA
#include "examples/classify/cuda_op.h"

TBUF_EXPORT_OPS(classify::HostClassifier, classify::CudaClassifier)
#else
TBUF_EXPORT_OPS(classify::HostClassifier)
#endif
