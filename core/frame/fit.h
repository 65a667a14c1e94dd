#pragma once

#include "tbuf/frame/preprocess.h"

namespace tbuf::frame {

/// Places a frame in an output of that size. A side that has to be rounded is at least one pixel.
FrameMapping fit_frame(int frame_width, int frame_height, Fit fit, int width, int height);

}  // namespace tbuf::frame
