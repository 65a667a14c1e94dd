#include "core/runner/overlap_search.h"

#include <algorithm>
#include <set>

#include "core/memory/overlap.h"

namespace tbuf::detail {
namespace {

// Up to this many buffers, trying every pair is quicker than sorting.
constexpr std::size_t few_buffers = 12;

}  // namespace

void OverlapSearch::add_extents(const Placement& placement, std::size_t buffer) {
  const std::size_t size = placement.piece_size();
  for (const Piece& piece : placement.pieces) {
    piece.memory->for_each_address([&](const AddressSpaceId& space, std::uint64_t base) {
      extents_.push_back({space, base + piece.offset, base + piece.offset + size, buffer});
    });
  }
}

std::optional<OverlapSearch::Pair> OverlapSearch::find(const JobBuffers& job) {
  const std::vector<Placement>& buffers = job.placements;
  const std::size_t input_count = job.input_count();
  const auto clash = [&](std::size_t output, std::size_t other) {
    const OutputPlan& plan = job.plans[output - input_count];
    return !buffers[output].pieces.empty() && !buffers[other].pieces.empty() &&
           !(plan.is_in_place && plan.partner == other) &&
           share_elements(buffers[output], buffers[other]);
  };
  if (buffers.size() <= few_buffers) {
    for (std::size_t output = input_count; output < buffers.size(); ++output) {
      for (std::size_t other = 0; other < output; ++other) {
        if (clash(output, other)) return Pair(output, other);
      }
    }
    return std::nullopt;
  }

  extents_.clear();
  open_inputs_.clear();
  open_outputs_.clear();
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].geometry().data_size > 0) add_extents(buffers[i], i);
  }
  std::ranges::sort(extents_);
  std::set<Pair> interleaved;  // These lie in each other's gaps, which takes long to make sure of.
  for (const Extent& extent : extents_) {
    const bool is_input = extent.buffer < input_count;
    for (std::vector<Extent>* open : {&open_outputs_, &open_inputs_}) {
      if (is_input && open == &open_inputs_) continue;
      std::erase_if(*open, [&](const Extent& earlier) {
        return earlier.space != extent.space || earlier.end <= extent.begin;
      });
      for (const Extent& earlier : *open) {
        const Pair pair(std::max(earlier.buffer, extent.buffer),
                        std::min(earlier.buffer, extent.buffer));
        if (pair.first == pair.second || interleaved.contains(pair)) continue;
        if (clash(pair.first, pair.second)) return pair;
        if (!job.plans[pair.first - input_count].is_in_place) interleaved.insert(pair);
      }
    }
    (is_input ? open_inputs_ : open_outputs_).push_back(extent);
  }
  return std::nullopt;
}

}  // namespace tbuf::detail
