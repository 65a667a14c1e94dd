// The `xrt` backend. A device is one memory bank of a card, with one way of allocating there.
#include <cstdlib>
#include <optional>

#include "backends/posix/descriptor.h"
#include "backends/xrt/card.h"
#include "backends/xrt/discovery.h"
#include "backends/xrt/program.h"
#include "backends/xrt/runtime.h"
#include "backends/xrt/sharing.h"
#include "backends/xrt/xclbin.h"
#include "tbuf/abi/backend_adapter.h"

namespace tbuf::xrt_backend {
namespace {

using plugin::concat;
using plugin::fail;
using posix::page_size;

constexpr std::uint64_t max_bank = 0xFFFF;

xrt::bo::flags choose_flags(const plugin::Uri& uri) {
  const bool cacheable = uri.flag("cacheable");
  const bool host_only = uri.flag("host_only");
  if (cacheable && host_only) {
    fail(ErrorCode::invalid_argument, "XRT has no object that is both cacheable and host_only; ",
         "keep cacheable for Zynq and Versal, or host_only for a PCIe card");
  }
  if (host_only) return xrt::bo::flags::host_only;
  return cacheable ? xrt::bo::flags::cacheable : xrt::bo::flags::normal;
}

bool is_tag(std::string_view bank) {
  return !bank.empty() && std::isalpha(static_cast<unsigned char>(bank.front())) != 0;
}

/// With no xclbin to check it against.
std::uint32_t choose_bank(const plugin::Uri& uri) {
  if (const auto tag = uri.text("bank"); tag && is_tag(*tag)) {
    fail(ErrorCode::invalid_argument, "only an xclbin can say which bank '", *tag,
         "' is; add xclbin=FILE, or give the bank's index");
  }
  const std::uint64_t bank = uri.number("bank").value_or(0);
  if (bank > max_bank) {
    fail(ErrorCode::invalid_argument, "bank is ", bank, "; give an index up to ", max_bank);
  }
  return bank;
}

std::uint32_t choose_bank(const plugin::Uri& uri, const xrt::xclbin& xclbin) {
  const std::vector<Bank> banks = usable_banks(xclbin.get_mems());
  const std::optional<std::string_view> wanted = uri.text("bank");
  for (const Bank& bank : banks) {
    if (!wanted ? bank.is_host_memory == uri.flag("host_only")
                : (is_tag(*wanted) ? bank.tag == *wanted : bank.index == uri.number("bank"))) {
      return bank.index;
    }
  }
  if (!wanted) return banks.empty() ? 0 : banks.front().index;
  fail(ErrorCode::invalid_argument, "the xclbin does not use bank '", *wanted, "'; it has ",
       to_string(banks));
}

/// The bytes of a span, in the object that holds them.
struct ObjectBytes {
  Object* object;
  Rows rows;
  std::shared_ptr<Object> hold;  ///< For a bare address, whose object is someone else's.
};

class XrtDevice {
 public:
  static constexpr const char* name = "xrt";
  static constexpr std::array options{"bank", "xclbin", "cacheable", "host_only"};
  static constexpr std::uint32_t flags = TBUF_BACKEND_AUTO;

  static void list_devices(const plugin::DeviceList& list) { list_cards(list); }

  XrtDevice(const plugin::Uri& uri, tbuf_device_info& info) : shared_flags_(choose_flags(uri)) {
    const std::optional<std::string_view> path = uri.text("xclbin");
    const xrt::xclbin xclbin = path ? read_xclbin(std::string(*path)) : xrt::xclbin();
    bank_ = path ? choose_bank(uri, xclbin) : choose_bank(uri);
    info.ordinal = find_card(uri);
    card_ = Card::open(info.ordinal);
    if (path) program_ = std::make_shared<Program>(card_->native(), xclbin);

    selector_ = concat(info.ordinal);
    info.selector = selector_.c_str();
    info.description = card_->description().c_str();
    info.address_space = TBUF_SPACE_XRT;
    info.sync_granularity = block_size;
    info.domain = card_.get();
    info.native = reinterpret_cast<std::uint64_t>(&card_->native());
  }

  ~XrtDevice() {
    xrt_backend::release(std::move(program_));
    xrt_backend::release(std::move(card_));
  }

  void allocate(const tbuf_allocation& request, tbuf_memory& memory) {
    if (request.size > PTRDIFF_MAX) throw std::bad_alloc();
    if (request.kind == TBUF_MEMORY_HOST) {  // Whole pages, which XRT can take as a user pointer.
      memory.kind = TBUF_MEMORY_HOST;
      memory.host = std::aligned_alloc(page_size(), round_up(request.size, page_size()));
      if (memory.host == nullptr) throw std::bad_alloc();
      return;
    }
    const xrt::bo::flags object_flags = flags_for(request.kind);
    try {
      xrt::bo object(card_->native(), round_up(request.size, block_size), object_flags, bank_);
      if (object_flags == xrt::bo::flags::cacheable && card_->is_embedded()) {
        sync_object(object, 0, object.size(), TBUF_TO_DEVICE);  // It must have no dirty line.
      }
      present(card_->add(std::move(object), Origin::allocated), 0, memory);
    } catch (...) {
      rethrow_as_shortage(
          concat("XRT cannot allocate ", request.size, " bytes in bank ", bank_),
          object_flags == xrt::bo::flags::host_only
              ? "enable host memory with `xrt-smi configure --host-mem`, and name its bank"
              : "free some memory, or name a bank that the card's xclbin uses (bank=N), and "
                "load that first (xclbin=FILE)");
    }
    if (request.kind == TBUF_MEMORY_DEVICE) {
      memory.kind = TBUF_MEMORY_DEVICE;
      memory.host = nullptr;
      memory.flags &= TBUF_MEMORY_RESOLVED;
    }
  }

  void release(const tbuf_memory& memory) {
    if (memory.kind == TBUF_MEMORY_HOST) std::free(memory.host);
    if (memory.state != nullptr) card_->remove(*static_cast<Object*>(memory.state));
  }

  void import_memory(const tbuf_handle& handle, tbuf_memory& memory) {
    if (handle.type == TBUF_HANDLE_DEVICE_ADDRESS) {
      memory.kind = TBUF_MEMORY_DEVICE;
      memory.address = handle.value;
      return;
    }
    Object& object = import_object(*card_, handle, memory.size, bank_);
    if (const std::uint64_t size = object.size();
        handle.offset > size || memory.size > size - handle.offset) {
      card_->remove(object);
      fail(ErrorCode::out_of_range, memory.size, " bytes at offset ", handle.offset,
           " do not fit in a buffer object of ", size, " bytes");
    }
    present(object, handle.offset, memory);
  }

  void export_memory(const tbuf_memory& memory, tbuf_handle& handle) {
    if (handle.type != TBUF_HANDLE_NATIVE && handle.type != TBUF_HANDLE_DMA_BUF) {
      fail(ErrorCode::unsupported, "XRT memory is exported as a dma-buf or as an xrt::bo");
    }
    if (memory.state == nullptr) {
      fail(
          ErrorCode::unsupported,
          memory.kind == TBUF_MEMORY_HOST ? "host memory" : "a bare address",
          " has no buffer object to export; export a shared or device buffer that owns its memory");
    }
    handle.offset = memory.native_offset;
    handle.value = handle.type == TBUF_HANDLE_NATIVE
                       ? memory.native
                       : export_dma_buf(*card_, *static_cast<Object*>(memory.state));
  }

  void resolve(const tbuf_memory& memory, std::uint64_t offset, std::uint64_t& address,
               std::uint64_t& contiguous) const {
    address = static_cast<const Object*>(memory.state)->address() + memory.native_offset + offset;
    contiguous = memory.size - offset;
  }

  void sync(const tbuf_span& span, tbuf_direction direction) {
    auto [object, rows, hold] = locate(span);
    // No fetch comes before a flush by hand, so the host's padding may be stale.
    if (direction == TBUF_TO_DEVICE && (span.flags & TBUF_SPAN_WRITE) == 0)
      rows.gaps_are_padding = false;
    if (direction == TBUF_TO_HOST && rows.region != nullptr && object->host() != nullptr) {
      return fetch_rows(*object, rows, object->host() + rows.offset, rows.region->strides);
    }
    object->sync(rows, direction);
  }

  void prepare_write(const tbuf_span& span) {
    const ObjectBytes place = locate(span);
    place.object->prepare_write(place.rows);
  }

  void read(const tbuf_span& from, void* to) {
    const ObjectBytes place = locate(from);
    place.object->read(place.rows, static_cast<std::byte*>(to));
  }

  void write(const tbuf_span& to, const void* from) { write_region(to, from, nullptr); }

  void sync_region(const tbuf_span& span, tbuf_direction direction) { sync(span, direction); }
  void prepare_write_region(const tbuf_span& span) { prepare_write(span); }

  void read_region(const tbuf_span& from, void* to, const std::uint64_t* host_strides) {
    const auto [object, rows, hold] = locate(from);
    fetch_rows(*object, rows, static_cast<std::byte*>(to), host_strides);
  }

  void write_region(const tbuf_span& to, const void* from, const std::uint64_t* host_strides) {
    const ObjectBytes place = locate(to);
    place.object->write(place.rows, static_cast<const std::byte*>(from), host_strides);
  }

  bool copy(const tbuf_span& to, const tbuf_span& from) {
    if (!card_->has_copy_engine() || !is_on_card(to) || !is_on_card(from)) return false;
    const ObjectBytes source = locate(from);
    const ObjectBytes target = locate(to);
    const std::uint64_t rest = to.size % block_size;
    const std::uint64_t whole = to.size - rest;
    if (whole == 0 || !source.object->suits_copy_engine(source.rows.offset) ||
        !target.object->suits_copy_engine(target.rows.offset)) {
      return false;
    }
    copy_blocks(target.object->native(), target.rows.offset, source.object->native(),
                source.rows.offset, whole);
    if (rest != 0) {
      std::array<std::byte, block_size> tail;
      source.object->read({source.rows.offset + whole, rest}, tail.data());
      target.object->write({target.rows.offset + whole, rest}, tail.data());
    }
    return true;
  }

 private:
  xrt::bo::flags flags_for(tbuf_memory_kind kind) const {
    if (shared_flags_ == xrt::bo::flags::host_only || card_->is_embedded()) return shared_flags_;
    // Without a copy engine the host could never fill a device-only object, so `device` memory is
    // then a mapped one whose mapping is not handed out. Without DMA it is the other way round,
    // since XRT cannot sync a part of a mapped object there (buffer_nodma in xrt_bo.cpp).
    if (card_->has_copy_engine() && (kind == TBUF_MEMORY_DEVICE || card_->lacks_dma())) {
      return xrt::bo::flags::device_only;
    }
    // To xocl this is an ordinary object, but one whose pages are the driver's and can be exported.
    return xrt::bo::flags::cacheable;
  }

  void fetch_rows(Object& object, const Rows& rows, std::byte* to,
                  const std::uint64_t* host_strides) {
    const bool one_sync_does = rows.gaps_are_padding && object.host() != nullptr;
    Bounce* bounce =
        !one_sync_does && object.suits_gather(rows) ? card_->lend_bounce(object) : nullptr;
    if (bounce != nullptr) return object.gather(*bounce, rows, to, host_strides);
    object.read(rows, to, host_strides);
  }

  void present(Object& object, std::uint64_t offset, tbuf_memory& memory) const {
    memory.kind = object.host() != nullptr ? TBUF_MEMORY_SHARED : TBUF_MEMORY_DEVICE;
    memory.flags = object.flags();
    memory.host = object.host() != nullptr ? object.host() + offset : nullptr;
    memory.address = object.address() + offset;
    memory.state = &object;
    memory.native = reinterpret_cast<std::uint64_t>(&object.native());
    memory.native_offset = offset;
    // Every copy of an xrt::bo has the same handle.
    memory.identity = {reinterpret_cast<std::uint64_t>(card_.get()),
                       reinterpret_cast<std::uint64_t>(object.native().get_handle().get()), offset};
    if (card_->is_noop()) {  // Its one, odd, address must not be taken for overlap or misalignment.
      memory.flags |= TBUF_MEMORY_RESOLVED;
      memory.address = offset;
    }
  }

  bool is_on_card(const tbuf_span& span) const {
    return span.memory->kind != TBUF_MEMORY_HOST &&
           static_cast<const XrtDevice*>(span.memory->device)->card_ == card_;
  }

  ObjectBytes locate(const tbuf_span& span) const {
    const tbuf_memory& memory = *span.memory;
    if (memory.state != nullptr) {
      auto* const object = static_cast<Object*>(memory.state);
      return {object,
              {memory.native_offset + span.offset, span.size, span.region,
               object->is_allocation() && regions::has_only_padding(span)}};
    }
    const std::uint64_t address = memory.address + span.offset;
    const std::shared_ptr<Object> object = card_->find(address, span.size);
    return {object.get(), {address - object->address(), span.size, span.region}, object};
  }

  xrt::bo::flags shared_flags_;
  std::uint32_t bank_;
  std::shared_ptr<Card> card_;
  std::shared_ptr<Program> program_;  ///< Null if the URI names no xclbin.
  std::string selector_;
};

}  // namespace
}  // namespace tbuf::xrt_backend

TBUF_EXPORT_BACKEND(tbuf::xrt_backend::XrtDevice)
