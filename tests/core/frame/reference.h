// What docs/frames.md says, in doubles. It shares no code with the library.
#pragma once

#include "tests/core/frame/cases.h"

namespace tbuf::frame_cases {

FrameMapping reference_mapping(const Case& call, const Crop& crop);

/// The unrounded levels of one frame's batch item, as [H][W][C].
std::vector<double> reference_levels(const Case& call, const Crop& crop);

}  // namespace tbuf::frame_cases
