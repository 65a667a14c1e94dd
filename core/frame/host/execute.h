// Preprocesses on the host, in memory that the host can already reach.
#pragma once

#include <array>
#include <span>

#include "core/frame/output.h"

namespace tbuf::frame {

/// An item with pointers in place of its spans.
struct HostItem {
  tbuf_preprocessing_item work;
  std::array<const std::uint8_t*, TBUF_MAX_PLANES> planes{};
  std::byte* to = nullptr;
};

/// `work` was made from `output`, which has a table. Its own list of items is ignored.
void execute(const tbuf_preprocessing& work, const Output& output, std::span<const HostItem> items);

}  // namespace tbuf::frame
