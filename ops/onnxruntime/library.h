// The user's libonnxruntime, loaded when first needed.
#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tbuf/abi/failure.h"

namespace tbuf::onnxruntime {

/// Throws `unavailable`, with the remedy, if the library cannot be loaded. Only the calls that
/// ONNX Runtime 1.16 has may be used.
const OrtApi& api();

/// The process's environment, which logs nothing.
const OrtEnv* environment();

/// Throws a failed call's message after `action`. Unless ONNX Runtime says more, it has `code`.
void check(OrtStatus* status, std::string_view action = "ONNX Runtime failed",
           ErrorCode code = ErrorCode::device);

/// Leaves out empty parts.
std::vector<std::string> split(std::string_view list, char separator);

struct Releaser {
  void operator()(OrtCUDAProviderOptionsV2* own) const { api().ReleaseCUDAProviderOptions(own); }
  void operator()(OrtIoBinding* own) const { api().ReleaseIoBinding(own); }
  void operator()(OrtMemoryInfo* own) const { api().ReleaseMemoryInfo(own); }
  void operator()(OrtSession* own) const { api().ReleaseSession(own); }
  void operator()(OrtSessionOptions* own) const { api().ReleaseSessionOptions(own); }
  void operator()(OrtStatus* own) const { api().ReleaseStatus(own); }
  void operator()(OrtTensorRTProviderOptionsV2* own) const {
    api().ReleaseTensorRTProviderOptions(own);
  }
  void operator()(OrtTensorTypeAndShapeInfo* own) const {
    api().ReleaseTensorTypeAndShapeInfo(own);
  }
  void operator()(OrtTypeInfo* own) const { api().ReleaseTypeInfo(own); }
  void operator()(OrtValue* own) const { api().ReleaseValue(own); }
};

template <class T>
using Owned = std::unique_ptr<T, Releaser>;

/// Calls a function whose last parameter receives its result.
template <class T, class Function, class... Arguments>
T ask(Function function, Arguments... arguments) {
  T result{};
  check(function(arguments..., &result));
  return result;
}

/// The same for a result that the caller must release.
template <class T, class Function, class... Arguments>
Owned<T> make(Function function, Arguments... arguments) {
  return Owned<T>(ask<T*>(function, arguments...));
}

}  // namespace tbuf::onnxruntime
