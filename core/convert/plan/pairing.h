#pragma once

#include <array>

#include "tbuf/types/copy_options.h"
#include "tbuf/types/tensor_desc.h"

namespace tbuf::convert {

/// Which of the source's dimensions is which of the destination's.
struct Pairing {
  /// Makes every check that a converting copy has, and throws `invalid_argument` if one fails.
  Pairing(const TensorDesc& from, const TensorDesc& to, const CopyOptions& options);

  int rank;
  std::array<int, max_rank> source_axis{};  ///< For each of the destination's.
  int channel_axis = -1;                    ///< The destination's, if the options depend on it.
};

}  // namespace tbuf::convert
