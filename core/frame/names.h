// The names of the enumerations that frames use.
#pragma once

#include "tbuf/frame/preprocess.h"

namespace tbuf::frame {

/// Each throws `invalid_argument` for a number that was cast to the type and is none of its values.
void require_known(PixelFormat format);
void require_known(ColorSpace color);
void require_known(Fit fit);
void require_known(Filter filter);
void require_known(ChannelOrder order);

}  // namespace tbuf::frame
