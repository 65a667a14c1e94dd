// Other libraries' ways to do a copy, on one thread. Each is set up here and not in the timed call,
// borrows the work, and is empty if the library cannot do it.
#pragma once

#include "benchmarks/copies/work.h"

namespace tbuf::bench {

using Copy = std::function<void()>;

/// `Mat::convertTo`, or `dnn::blobFromImage` where the layout changes.
Copy opencv_copy(const Work& work);
/// `split` into planes that are kept between calls, and then `convertTo` for each.
Copy opencv_copy_by_planes(const Work& work);
/// `split` or `merge` for a few channels, and `transpose` for many.
Copy opencv_transposition(const Work& work);
/// `reorder`, which subtracts no mean.
Copy onednn_copy(const Work& work);

/// Returns "oneDNN 3.13 and OpenCV 5.0".
std::string peer_versions();

}  // namespace tbuf::bench
