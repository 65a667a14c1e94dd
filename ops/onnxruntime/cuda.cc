#include "ops/onnxruntime/cuda.h"

#include <dlfcn.h>

namespace tbuf::onnxruntime {
namespace {

using plugin::concat;
using plugin::fail;

template <class Options, class Create, class Update, class Append>
void append_provider(OrtSessionOptions* session, const Provider& provider, std::uint32_t ordinal,
                     Create create, Update update, Append append) {
  std::map<std::string, std::string> values = provider.options;
  if (values.emplace("device_id", concat(ordinal)).first->second != concat(ordinal)) {
    fail(ErrorCode::invalid_argument, provider.name, " is given device_id ", values["device_id"],
         ", and the runner is on cuda:", ordinal);
  }
  const KeysAndValues given(values);
  const Owned<Options> options = make<Options>(create);
  check(update(options.get(), given.keys.data(), given.values.data(), given.keys.size()),
        concat(provider.name, " refuses its options"),
        provider.options.empty() ? ErrorCode::unavailable : ErrorCode::invalid_argument);
  check(
      append(session, options.get()),
      concat(provider.name, " cannot start, so check that its libraries are on the loader's path"),
      ErrorCode::unavailable);
}

void add_provider(OrtSessionOptions* session, const Provider& provider, std::uint32_t ordinal) {
  if (!provider.is_built_in) {
    fail(ErrorCode::unavailable, "this ONNX Runtime has no ", provider.name,
         "; set TBUF_ONNXRUNTIME to a GPU build, such as the one in the wheel onnxruntime-gpu");
  }
  if (provider.name == tensorrt_provider) {
    append_provider<OrtTensorRTProviderOptionsV2>(
        session, provider, ordinal, api().CreateTensorRTProviderOptions,
        api().UpdateTensorRTProviderOptions,
        api().SessionOptionsAppendExecutionProvider_TensorRT_V2);
  } else {
    append_provider<OrtCUDAProviderOptionsV2>(
        session, provider, ordinal, api().CreateCUDAProviderOptions,
        api().UpdateCUDAProviderOptions, api().SessionOptionsAppendExecutionProvider_CUDA_V2);
  }
}

/// Adds those that can start and that come before any for the host. Returns their names, each with
/// a comma behind it.
std::string add_providers(OrtSessionOptions* session, const Settings& settings,
                          std::uint32_t ordinal) {
  std::string names;
  std::exception_ptr failure;
  for (const Provider& provider : settings.providers()) {
    if (!provider.needs_gpu() && provider.is_built_in) break;
    if (!provider.needs_gpu()) continue;
    try {
      add_provider(session, provider, ordinal);
      names += provider.name + ",";
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unavailable) throw;
      failure = std::current_exception();
    }
  }
  if (names.empty() && settings.host_providers().empty()) std::rethrow_exception(failure);
  if (!names.empty() && names.find(cuda_provider) == std::string::npos) {
    // It takes what TensorRT cannot.
    add_provider(session, {cuda_provider, cuda_provider, true}, ordinal);
    names += concat(cuda_provider, ",");
  }
  return names;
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

std::shared_ptr<const GpuModel> GpuModel::load(const Model& model, std::uint32_t ordinal) {
  const Settings& settings = model.settings();
  std::string names;
  const auto options = settings.make_options(
      [&](OrtSessionOptions* session) { names = add_providers(session, settings, ordinal); });
  if (names.empty()) return nullptr;
  names += settings.host_providers().empty() ? cpu_provider : settings.host_providers();
  const CurrentGpu current(ordinal);
  auto memory = make<OrtMemoryInfo>(api().CreateMemoryInfo, "Cuda", OrtDeviceAllocator,
                                    static_cast<int>(ordinal), OrtMemTypeDefault);
  return std::make_shared<const GpuModel>(
      GpuModel{ordinal, std::move(names), std::move(memory), model.make_session(*options)});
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

GpuSession::GpuSession(const GpuModel& model, std::uint64_t stream)
    : model_(model), current_(model.ordinal), stream_(reinterpret_cast<void*>(stream)) {
  call_driver("cuStreamSynchronize", stream_);
}

// Only a binding can ask for outputs that stay on the GPU.
Owned<OrtStatus> GpuSession::run(const ValueList& inputs, ValueList& outputs) const {
  const auto binding = make<OrtIoBinding>(api().CreateIoBinding, model_.session.get());
  for (std::size_t i = 0; i < inputs.values.size(); ++i) {
    check(api().BindInput(binding.get(), inputs.names[i], inputs.values[i]));
  }
  for (std::size_t i = 0; i < outputs.values.size(); ++i) {
    check(outputs.values[i] != nullptr
              ? api().BindOutput(binding.get(), outputs.names[i], outputs.values[i])
              : api().BindOutputToDevice(binding.get(), outputs.names[i], memory()));
  }
  Owned<OrtStatus> status(api().RunWithBinding(model_.session.get(), nullptr, binding.get()));
  if (status) return status;

  auto* allocator = ask<OrtAllocator*>(api().GetAllocatorWithDefaultOptions);
  OrtValue** values = nullptr;
  std::size_t count = 0;
  check(api().GetBoundOutputValues(binding.get(), allocator, &values, &count));
  for (std::size_t i = 0; i < count; ++i) {
    Owned<OrtValue> value(values[i]);
    if (outputs.values[i] == nullptr) outputs.values[i] = value.release();
  }
  allocator->Free(allocator, static_cast<void*>(values));
  return nullptr;
}

void GpuSession::copy(std::uint64_t to, std::uint64_t from, std::size_t size) const {
  call_driver("cuMemcpyAsync", to, from, size, stream_);
  call_driver("cuStreamSynchronize", stream_);
}

// An error that breaks the context comes back from any later call.
bool GpuSession::blames_device(std::string_view message) const {
  return message.find("CUDA failure") != std::string_view::npos ||
         try_driver("cuStreamSynchronize", stream_) != 0;
}

}  // namespace tbuf::onnxruntime
