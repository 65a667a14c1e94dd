// The op for the host, and for each kind of GPU whose SDK the build has found.
#include "examples/classify/host_op.h"

#ifdef CLASSIFY_WITH_CUDA
#include "examples/classify/cuda_op.h"
#define AND_FOR_CUDA , classify::CudaClassifier
#else
#define AND_FOR_CUDA
#endif

#ifdef CLASSIFY_WITH_VULKAN
#include "examples/classify/vulkan_op.h"
#define AND_FOR_VULKAN , classify::VulkanClassifier
#else
#define AND_FOR_VULKAN
#endif

TBUF_EXPORT_OPS(classify::HostClassifier AND_FOR_CUDA AND_FOR_VULKAN)
