// A whole backend, for an imaginary card with memory of its own that is reached by DMA.
// Here the card's memory is a vector and DMA is memcpy; put your driver's calls in their place.
//
//   g++ -std=c++20 -shared -fPIC $(pkg-config --cflags tbuf) toy.cc -o libtbuf_backend_toy.so
//   TBUF_PLUGIN_PATH=$PWD tbuf check toy
#include <tbuf/abi/backend_adapter.h>

#include <cstring>
#include <map>
#include <mutex>
#include <vector>

namespace {

using tbuf::ErrorCode;
using tbuf::plugin::fail;

constexpr std::uint64_t card_base = 0x8000'0000;  // The card's address of its first byte.
constexpr std::uint64_t alignment = 256;

class Toy {
 public:
  static constexpr const char* name = "toy";
  static constexpr std::array options{"memory"};  // As in "toy?memory=64M".

  static void list_devices(const tbuf::plugin::DeviceList& list) { list.add("", "A toy card"); }

  Toy(const tbuf::plugin::Uri& uri, tbuf_device_info& info)
      : card_(uri.number("memory").value_or(32 << 20)) {
    if (uri.ordinal() != 0) fail(ErrorCode::unavailable, "there is only one toy card");
    info.selector = "";
    info.description = "A toy card";
    info.address_space = TBUF_SPACE_PRIVATE;
    info.sync_granularity = 1;
  }

  void allocate(const tbuf_allocation& request, tbuf_memory& memory) {
    const std::lock_guard hold(mutex_);
    std::uint64_t place = 0;
    for (const auto& [begin, size] : taken_) {
      if (request.size <= begin - place) break;
      place = (begin + size + alignment - 1) / alignment * alignment;
    }
    if (!fits(place, request.size)) {
      fail(ErrorCode::out_of_memory, "the card has no room for ", request.size, " bytes");
    }
    // The card has no kind of host memory, so the nearest is shared: a host copy of its bytes.
    memory.kind = request.kind == TBUF_MEMORY_DEVICE ? TBUF_MEMORY_DEVICE : TBUF_MEMORY_SHARED;
    memory.address = card_base + place;
    if (memory.kind == TBUF_MEMORY_SHARED) {
      memory.flags = TBUF_MEMORY_MIRRORED;
      memory.host = operator new(request.size, std::align_val_t{alignment});
    }
    taken_.emplace(place, request.size);
  }

  void release(const tbuf_memory& memory) {
    operator delete(memory.host, std::align_val_t{alignment});
    const std::lock_guard hold(mutex_);
    taken_.erase(memory.address - card_base);
  }

  void sync(const tbuf_span& span, tbuf_direction direction) {
    std::byte* const host = static_cast<std::byte*>(span.memory->host) + span.offset;
    direction == TBUF_TO_DEVICE ? write(span, host) : read(span, host);
  }

  void read(const tbuf_span& from, void* to) { std::memcpy(to, on_card(from), from.size); }
  void write(const tbuf_span& to, const void* from) { std::memcpy(on_card(to), from, to.size); }

 private:
  bool fits(std::uint64_t place, std::uint64_t size) const {
    return place <= card_.size() && size <= card_.size() - place;
  }

  // An address that the program wrapped arrives here unchecked.
  std::byte* on_card(const tbuf_span& span) {
    const std::uint64_t address = span.memory->address + span.offset;
    if (!fits(address - card_base, span.size)) {
      fail(ErrorCode::out_of_range, "'", span.name, "' at ", tbuf::plugin::Hex{address},
           " is not in the card's memory");
    }
    return card_.data() + (address - card_base);
  }

  std::vector<std::byte> card_;
  std::mutex mutex_;
  std::map<std::uint64_t, std::uint64_t> taken_;  // The size of each allocation, by its place.
};

}  // namespace

TBUF_EXPORT_BACKEND(Toy)
