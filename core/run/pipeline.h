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
    std::vector<std::string> inputs;   ///< The pipeline's inputs, or outputs of earlier steps.
    std::vector<std::string> outputs;  ///< A new name for each.
    std::int32_t tactic = 0;
  };

  std::vector<TensorDesc> inputs{};
  std::vector<Step> steps{};
  std::vector<std::string> outputs{};  ///< If empty, the last step's.

  /// The files that it names are relative to its own folder.
  static Pipeline load(const std::filesystem::path& path);
  static Pipeline from_json(std::string_view json, const std::filesystem::path& folder = {});

  /// Replaces the file whole, or not at all. The result holds its fields, and needs no other file.
  void save(const std::filesystem::path& path) const;
  std::string to_json() const;
};

}  // namespace tbuf
