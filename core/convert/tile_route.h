#pragma once

#include <boost/container/static_vector.hpp>
#include <variant>

#include "core/convert/flat.h"
#include "core/convert/move.h"

namespace tbuf::convert {

/// What the tiles of one step have in common. Values are converted in the order of the side with
/// the wider elements, the leader, so that the rearranging falls on the fewest bytes.
struct Strategy {
  Strategy(const tbuf_conversion& step, const Kernels& kernels);

  /// Whether a tile may be of any size, because it needs no scratch memory and no transposition.
  bool is_flat() const;
  /// Whether it needs scratch memory, or parameters that differ from element to element.
  bool needs_workspace() const;
  /// The most elements in a tile, where it is not flat.
  std::int64_t tile_limit() const;

  const tbuf_conversion& step;
  const Kernels& kernels;
  Chain chain;
  Side leader;
  Box box;  ///< In the leader's order, and with its strides positive.
  Place start;
  // Whether the chain works on that side's own memory.
  bool reads_source;
  bool writes_destination;
};

/// Takes a tile from the source to the destination in one hop, or in several through scratch
/// memory that stays in the cache: unpack, rearrange, convert, rearrange, pack.
class TileRoute {
 public:
  /// The workspace may be null if the strategy needs none. `streams` is the traffic's `stream`.
  TileRoute(const Strategy& strategy, Workspace* workspace, bool streams)
      : strategy_(strategy),
        workspace_(workspace),
        streams_(streams && strategy.kernels.stream_rows != nullptr),
        table_(strategy.step, workspace) {}

  /// Prepares for tiles with these sizes.
  void lay_out(const PerAxis<std::int64_t>& sizes);

  void run(const std::byte* from, std::byte* to, const Place& place, const Traffic& traffic);

 private:
  using Strides = PerAxis<std::int64_t>;

  Strides strides_of(Side side) const;
  Box between(const Strides& from, const Strides& to) const;
  Strides dense_like(const Strides& strides, int skipped = 0) const;
  Strides planar(const Strides& strides) const;
  void add_moves(const Strides& from, const Strides& to, int element_bytes);
  void add_last_moves(const Strides& from, const Strides& to);

  const Strategy& strategy_;
  Workspace* workspace_;
  bool streams_;
  Box tile_;
  bool is_staged_transposition_ = false;  // Its second hop prefetches for its first.
  boost::container::static_vector<std::variant<Move, Conversion, Packing>, 10> hops_;
  ParameterTable table_;
};

}  // namespace tbuf::convert
