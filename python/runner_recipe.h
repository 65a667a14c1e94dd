#pragma once

#include "python/binding.h"

namespace tbuf::python {

/// The arguments that a Runner was made from, as plain values. They are what a pickle holds.
class RunnerRecipe {
 public:
  RunnerRecipe(nb::handle pipeline, nb::handle device, nb::handle outputs, nb::handle in_place,
               const nb::dict& settings);

  /// Releases the GIL while it loads.
  std::unique_ptr<Runner> make() const;

  /// Each output's name, with that of the input that it may lie on.
  const std::vector<std::pair<std::string, std::string>>& in_place() const { return in_place_; }

  /// Returns what `__reduce__` does, for a class that takes these arguments.
  nb::tuple reduce(nb::handle type) const;

 private:
  Pipeline read_pipeline() const;

  nb::object pipeline_;  // An absolute path, a model's bytes or a dict.
  nb::object device_;    // A URI, or None for the default of whichever process makes the runner.
  std::optional<std::vector<std::string>> outputs_;
  std::vector<std::pair<std::string, std::string>> in_place_;
  nb::dict settings_;  // A model's fields.
};

/// Takes any iterable of strings, but not one string. `what` names it in an error.
std::vector<std::string> names_from(nb::handle names, const char* what);

}  // namespace tbuf::python
