// What the layer's files share. The functions of XRT that they define come first in the dynamic
// linker's order.
#pragma once

#include <dlfcn.h>

// XRT's headers leave their functions to the compiler's default, which here is to hide them.
#pragma GCC visibility push(default)
#include <experimental/xrt_system.h>
#include <xrt/xrt_kernel.h>
#pragma GCC visibility pop

#include <cerrno>
#include <map>
#include <mutex>
#include <optional>
#include <system_error>
#include <vector>

#include "tests/doubles/xrt/layer.h"
#include "tests/doubles/xrt/memory.h"

namespace tbuf::xrt_layer {

using Lock = std::lock_guard<std::recursive_mutex>;

struct Card {
  Board board;
  std::optional<xrt::uuid> design{};
  std::map<std::string, xrt::xclbin> ever_loaded{};  ///< By UUID.

  bool is_zynq() const { return board == Board::zynq; }
  bool has_m2m() const {
    return board == Board::alveo_with_m2m || board == Board::alveo_without_dma;
  }
};

inline std::vector<Card> usual_cards() { return {{Board::alveo_with_m2m}, {Board::alveo}}; }

/// `layer_mutex` guards it.
struct Layer {
  std::vector<Card> cards = usual_cards();
  Release release = Release::v2_13;
  std::map<const void*, unsigned> card_indices;  ///< By xclDeviceHandle.
  Counters counters{};

  unsigned index_of(xclDeviceHandle device) const { return card_indices.at(device); }
  Card& card_of(xclDeviceHandle device) { return cards.at(index_of(device)); }
};

inline Layer& layer() {
  static Layer& instance = *new Layer;
  return instance;
}

/// Calls XRT's own definition.
template <class Result = void, class... Arguments>
Result call_real(const char* symbol, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(::dlsym(RTLD_NEXT, symbol))(arguments...);
}

inline void require(bool condition, const char* message) {
  if (!condition) throw std::system_error(EINVAL, std::generic_category(), message);
}

}  // namespace tbuf::xrt_layer
