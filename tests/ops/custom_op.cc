// A library of custom ops for ONNX Runtime. Its one op, test.Answer, gives the int64 scalar 42.
#include <cstdint>

#pragma GCC visibility push(default)
#include <onnxruntime_c_api.h>
extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base);
#pragma GCC visibility pop

namespace {

constexpr std::uint32_t api_version = 15;  // Later ones have more slots that must be filled.
const OrtApi* api;

void compute(void* /*kernel*/, OrtKernelContext* context) {
  OrtValue* output = nullptr;
  void* data = nullptr;
  if (api->KernelContext_GetOutput(context, 0, nullptr, 0, &output) == nullptr &&
      api->GetTensorMutableData(output, &data) == nullptr) {
    *static_cast<std::int64_t*>(data) = 42;
  }
}

OrtCustomOp make_op() {
  OrtCustomOp op{.version = api_version};
  op.CreateKernel = [](auto, auto, auto) -> void* { return nullptr; };
  op.GetName = [](auto) { return "Answer"; };
  op.GetExecutionProviderType = [](auto) -> const char* { return nullptr; };
  op.GetInputTypeCount = [](auto) -> std::size_t { return 0; };
  op.GetOutputTypeCount = [](auto) -> std::size_t { return 1; };
  op.GetOutputType = [](auto, auto) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64; };
  op.GetOutputCharacteristic = [](auto, auto) { return INPUT_OUTPUT_REQUIRED; };
  op.KernelCompute = compute;
  op.KernelDestroy = [](void*) {};
  return op;
}

}  // namespace

OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  static const OrtCustomOp op = make_op();
  static OrtCustomOpDomain* domain = nullptr;
  api = base->GetApi(api_version);
  if (domain == nullptr) {
    if (OrtStatus* failure = api->CreateCustomOpDomain("test", &domain)) return failure;
    if (OrtStatus* failure = api->CustomOpDomain_Add(domain, &op)) return failure;
  }
  return api->AddCustomOpDomain(options, domain);
}
