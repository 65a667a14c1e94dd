// The op's fields that set ONNX Runtime up: session options, and providers with theirs.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "ops/onnxruntime/library.h"
#include "tbuf/abi/field_adapter.h"

namespace tbuf::onnxruntime {

inline constexpr const char* cpu_provider = "CPUExecutionProvider";
inline constexpr const char* cuda_provider = "CUDAExecutionProvider";
inline constexpr const char* tensorrt_provider = "TensorrtExecutionProvider";

/// One of ONNX Runtime's execution providers.
struct Provider {
  std::string name;      ///< In full, as ONNX Runtime lists it.
  std::string spelling;  ///< As the field gave it.
  bool is_built_in;      ///< Whether this build of ONNX Runtime has it.
  std::map<std::string, std::string> options{};

  bool needs_gpu() const { return name == cuda_provider || name == tensorrt_provider; }
};

/// A provider's options as ONNX Runtime takes them. It borrows them.
struct KeysAndValues {
  explicit KeysAndValues(const std::map<std::string, std::string>& options);

  std::vector<const char*> keys;
  std::vector<const char*> values;
};

class Settings {
 public:
  explicit Settings(const plugin::FieldReader& fields);

  /// The fields that it takes, with those of the given ones whose names are free.
  const std::vector<std::string>& field_names() const { return field_names_; }
  bool trusts_shapes() const { return trusts_shapes_; }

  /// In order of preference. With no field, they are CUDA's and the CPU's.
  const std::vector<Provider>& providers() const { return providers_; }
  /// The names of those that work on host memory, joined by commas. It is empty if there is none.
  const std::string& host_providers() const { return host_providers_; }

  /// `add_first` may add providers, which then come before the host's.
  Owned<OrtSessionOptions> make_options(
      const std::function<void(OrtSessionOptions*)>& add_first = {}) const;

 private:
  using Setter = std::function<OrtStatus*(OrtSessionOptions*)>;

  void read_session_options(const plugin::FieldReader& fields);
  void read_files(const plugin::FieldReader& fields);
  void read_providers(const plugin::FieldReader& fields);
  void read_keyed_field(const plugin::FieldReader& fields, const std::string& name);
  /// Notes the field as known, and says whether it is given.
  bool takes(const plugin::FieldReader& fields, const char* name);

  std::vector<std::string> field_names_;
  bool trusts_shapes_ = true;
  std::vector<std::pair<std::string, Setter>> setters_;  // Each comes with its field's name.
  std::vector<Provider> providers_;
  std::string host_providers_;
};

}  // namespace tbuf::onnxruntime
