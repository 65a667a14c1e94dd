#pragma once

#include <vector>

namespace tbuf {

/// What a converting copy does between dequantising the source and quantising the destination.
/// The channels are the axis that the layouts label 'C'.
struct CopyOptions {
  /// Each value becomes (x - mean[c]) * (1 / stddev[c]), in float32. Each list is empty, holds one
  /// value for all channels, or holds one for each of the destination's channels.
  std::vector<float> mean{};
  std::vector<float> stddev{};
  /// Turns RGB into BGR, before normalising.
  bool reverse_channels = false;
};

}  // namespace tbuf
