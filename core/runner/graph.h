#pragma once

#include <map>
#include <optional>

#include "tbuf/run/pipeline.h"

namespace tbuf::detail {

/// A pipeline that has been checked, with its tensors numbered. Immutable.
struct Graph {
  explicit Graph(const Pipeline& pipeline);

  /// `given` holds a dense description for each input, and then for any optional ones, by name.
  std::vector<TensorDesc> describe_outputs(const std::vector<TensorDesc>& given) const;

  struct Step {
    Op op;
    std::int32_t tactic;
    std::vector<std::size_t> inputs{};
    std::vector<std::size_t> optional_inputs{};  ///< The op has a default for these.
    std::vector<std::size_t> outputs{};
  };

  /// What the wiring says of a tensor.
  struct Traits {
    bool is_optional = false;  ///< A job may leave it out.
    bool is_output = false;
    /// Its shape comes from what a model declares. For an input, any shape will do.
    bool is_estimate = false;
    std::optional<std::size_t> maker{};  ///< These two count steps.
    std::optional<std::size_t> last_reader{};

    bool is_unread() const { return !is_output && !last_reader; }
  };

  std::vector<TensorDesc> tensors;  ///< As declared. The other lists hold indices into this one.
  std::vector<Traits> traits;       ///< One for each tensor.
  std::vector<std::size_t> inputs;
  std::vector<std::size_t> optional_inputs;
  std::map<std::string, std::size_t> optional_by_name;
  std::vector<Step> steps;
  std::vector<std::size_t> outputs;
};

}  // namespace tbuf::detail
