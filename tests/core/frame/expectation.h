#pragma once

#include <gtest/gtest.h>

#include "tbuf/abi/preprocessing.h"
#include "tests/core/frame/cases.h"

namespace tbuf::frame_cases {

/// The bytes that a case must leave in its output. They are those of the arithmetic's definition,
/// whose every level is in turn held to the independent reference.
class Expectation {
 public:
  explicit Expectation(const Case& call);

  /// `stored` is the output's storage, gaps included.
  testing::AssertionResult is_met_by(const Bytes& stored) const;

 private:
  void add_item(const Case& call, int index);

  std::string name_;
  Bytes stored_;
  double worst_error_ = 0;  // In levels.
};

/// A case's options, and one of its frames, as the arithmetic takes them. The item's source counts
/// from the first bytes of the whole planes.
void apply_options(const Case& call, tbuf_preprocessing& work);
tbuf_preprocessing_item describe_item(const Case& call, const Crop& crop);

}  // namespace tbuf::frame_cases
