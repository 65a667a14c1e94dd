#include "core/frame/host/execute.h"

#include "tbuf/convert/frame_arithmetic.h"

namespace tbuf::frame {

void execute(const tbuf_preprocessing& work, const Output&, std::span<const HostItem> items) {
  for (const HostItem& item : items) {
    for (int y = 0; y < work.height; ++y) {
      for (int x = 0; x < work.width; ++x) {
        convert::store_pixel(work, item.to, x, y,
                             convert::levels_at(work, item.work, item.planes.data(), x, y));
      }
    }
  }
}

}  // namespace tbuf::frame
