// One call of `preprocess`, checked and reduced to memory and numbers.
#pragma once

#include <boost/container/static_vector.hpp>
#include <memory>
#include <optional>
#include <vector>

#include "core/frame/output.h"
#include "core/memory/placement.h"
#include "tbuf/frame/frame.h"

namespace tbuf::frame {

/// A rectangle of one frame that is read, synced or moved as a whole. Crops may share it.
struct Patch {
  tbuf_pixel_format format;
  tbuf_color_space color;
  Rect pixels;
  /// Each is [rows, bytes], and holds just what `bytes_of` gives for the pixels.
  boost::container::static_vector<detail::Placement, TBUF_MAX_PLANES> planes{};
  detail::MemoryRef lifetime{};  ///< As in `FrameState`.
};

/// One frame of the call.
struct BatchItem {
  std::size_t patch;
  Rect source;  ///< In the coordinates of the patch's `pixels`, which contain it.
  Rect target;
};

/// It keeps all its memory alive, and borrows nothing.
struct Batch {
  std::vector<Patch> patches;
  std::vector<BatchItem> items;
  std::shared_ptr<const Output> output;
  std::optional<detail::Placement> to;  ///< Its description is `output->filled()`.
  tbuf_preprocessing work{};            ///< All but its items.
  detail::DeviceRef device;             ///< The device whose kernel is tried first, or null.
};

}  // namespace tbuf::frame
