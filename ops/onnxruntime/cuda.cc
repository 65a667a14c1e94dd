#include "ops/onnxruntime/cuda.h"

#include <dlfcn.h>

namespace tbuf::onnxruntime {
namespace {

using plugin::concat;
using plugin::fail;

void require_provider(std::string_view provider) {
  char** names = nullptr;
  int count = 0;
  check(api().GetAvailableProviders(&names, &count));
  const bool found = std::find(names, names + count, provider) != names + count;
  check(api().ReleaseAvailableProviders(names, count));
  if (!found) {
    fail(ErrorCode::unavailable, "this ONNX Runtime has no ", provider,
         "; set TBUF_ONNXRUNTIME to a GPU build, such as the one in the wheel onnxruntime-gpu");
  }
}

template <class Options, class Create, class Update, class Set, class Append>
void add_provider(OrtSessionOptions* session, const char* name, std::uint32_t ordinal,
                  std::uint64_t stream, Create create, Update update, Set set, Append append) {
  require_provider(name);
  const Owned<Options> options = make<Options>(create);
  const std::string device = concat(ordinal);
  const std::array keys{"device_id", "has_user_compute_stream"};
  const std::array values{device.c_str(), "1"};
  check(update(options.get(), keys.data(), values.data(), keys.size()));
  check(set(options.get(), "user_compute_stream", reinterpret_cast<void*>(stream)));
  check(append(session, options.get()),
        concat(name, " cannot start, so check that its libraries are on the loader's path"),
        ErrorCode::unavailable);
}

/// The `cuda` backend has loaded the driver, and this plugin must load where there is none.
template <class... Arguments>
int try_driver(const char* name, Arguments... arguments) {
  constexpr int not_found = 500;
  static void* const driver = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  void* function = driver != nullptr ? ::dlsym(driver, name) : nullptr;
  return function != nullptr ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...)
                             : not_found;
}

template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  if (const int result = try_driver(name, arguments...)) {
    fail(ErrorCode::device, name, " failed with CUDA error ", result);
  }
}

}  // namespace

Owned<OrtSessionOptions> make_gpu_options(const Model& model, std::uint32_t ordinal,
                                          std::uint64_t stream) {
  Owned<OrtSessionOptions> options = model.make_options();
  if (model.provider() == Provider::tensorrt) {  // CUDA's then takes what TensorRT cannot.
    add_provider<OrtTensorRTProviderOptionsV2>(
        options.get(), "TensorrtExecutionProvider", ordinal, stream,
        api().CreateTensorRTProviderOptions, api().UpdateTensorRTProviderOptions,
        api().UpdateTensorRTProviderOptionsWithValue,
        api().SessionOptionsAppendExecutionProvider_TensorRT_V2);
  }
  add_provider<OrtCUDAProviderOptionsV2>(
      options.get(), "CUDAExecutionProvider", ordinal, stream, api().CreateCUDAProviderOptions,
      api().UpdateCUDAProviderOptions, api().UpdateCUDAProviderOptionsWithValue,
      api().SessionOptionsAppendExecutionProvider_CUDA_V2);
  return options;
}

CurrentGpu::CurrentGpu(std::uint32_t ordinal) {
  int device = 0;
  void* context = nullptr;
  call_driver("cuDeviceGet", &device, static_cast<int>(ordinal));
  call_driver("cuDevicePrimaryCtxRetain", &context, device);
  call_driver("cuDevicePrimaryCtxRelease_v2", device);  // The runner's device holds it.
  call_driver("cuCtxPushCurrent_v2", context);
}

CurrentGpu::~CurrentGpu() {
  void* context = nullptr;
  try_driver("cuCtxPopCurrent_v2", &context);
}

void CurrentGpu::synchronize(std::uint64_t stream) const {
  call_driver("cuStreamSynchronize", reinterpret_cast<void*>(stream));
}

void CurrentGpu::copy(std::uint64_t to, std::uint64_t from, std::size_t size,
                      std::uint64_t stream) const {
  call_driver("cuMemcpyAsync", to, from, size, reinterpret_cast<void*>(stream));
  synchronize(stream);
}

}  // namespace tbuf::onnxruntime
