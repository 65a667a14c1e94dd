#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "tbuf/run/op.h"
#include "tbuf/types/tensor_desc.h"

namespace tbuf {

/// A list of ops, joined by the names of their tensors. A Runner checks and executes it.
struct TBUF_API Pipeline {
  struct Step {
    Op op;
    /// The pipeline's inputs, or outputs of earlier steps. If empty, the names that the op
    /// dictates, as an engine's model does; those that are new become inputs of the pipeline.
    std::vector<std::string> inputs{};
    /// A new name for each. If empty, the names that the op gives them.
    std::vector<std::string> outputs{};
    std::int32_t tactic = 0;
  };

  std::vector<TensorDesc> inputs{};
  std::vector<Step> steps{};
  std::vector<std::string> outputs{};  ///< If empty, the last step's.

  /// The files that it names are relative to its own folder.
  static Pipeline load(const std::filesystem::path& path);
  static Pipeline from_json(std::string_view json, const std::filesystem::path& folder = {});

  /// Replaces the file whole, or not at all. It holds every field, and none of the attributes.
  void save(const std::filesystem::path& path) const;
  std::string to_json() const;
};

}  // namespace tbuf
