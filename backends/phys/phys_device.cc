// The phys backend: memory that a DMA engine reaches by physical address or as a dma-buf.
#include <cstdlib>

#include "backends/phys/dma_buf.h"
#include "backends/phys/huge_block.h"

namespace tbuf::phys {
namespace {

constexpr std::array uri_options{"base", "size", "page", "map", "name", "cached"};
constexpr const char* importer_description = "dma-buf descriptors of other drivers";

void allow_only(const plugin::Uri& uri, std::initializer_list<std::string_view> keys) {
  for (const char* key : uri_options) {
    if (!uri.text(key) || std::ranges::find(keys, key) != keys.end()) continue;
    std::string allowed;
    for (const std::string_view other : keys) allowed += concat(allowed.empty() ? "" : ", ", other);
    fail(ErrorCode::invalid_argument, "phys:", uri.selector(), " has no option '", key,
         "'; it takes: ", allowed);
  }
}

/// Null for phys:dmabuf, which has no memory of its own.
std::unique_ptr<Source> open_source(const plugin::Uri& uri) {
  const std::string_view selector = uri.selector();
  if (selector == "hugetlb") {
    allow_only(uri, {"page"});
    return open_huge_pages(uri);
  }
  if (selector == "mem") {
    allow_only(uri, {"base", "size", "cached"});
    return open_dev_mem(uri);
  }
  if (selector == "heap") {
    allow_only(uri, {"name", "cached"});
    return open_heap(uri);
  }
  if (selector == "dmabuf") {
    allow_only(uri, {"cached"});
    return nullptr;
  }
  if (!selector.empty()) {
    require_plain_name(selector);
    if (names_u_dma_buf(selector)) {
      allow_only(uri, {"cached"});
      return open_u_dma_buf(uri);
    }
    if (selector.starts_with("uio")) {
      allow_only(uri, {"map"});
      return open_uio(uri);
    }
  }
  fail(ErrorCode::invalid_argument,
       "name the memory's source: phys:hugetlb, phys:mem?base=..&size=.., phys:uio0, "
       "phys:udmabuf0, phys:heap?name=.. or phys:dmabuf");
}

class PhysDevice {
 public:
  static constexpr const char* name = "phys";
  static constexpr std::array options = uri_options;

  static void list_devices(const plugin::DeviceList& list) {
    list_huge_pages(list);
    list_dev_mem(list);
    list_uio(list);
    list_u_dma_buf(list);
    list_heaps(list);
    list.add("dmabuf", importer_description);
  }

  PhysDevice(const plugin::Uri& uri, tbuf_device_info& info)
      : selector_(uri.selector()),
        imports_are_cached_(wants_cached(uri, true)),
        source_(open_source(uri)) {
    info.selector = selector_.c_str();
    info.description = source_ ? source_->description().c_str() : importer_description;
    info.address_space = TBUF_SPACE_PHYSICAL;
    if (!source_ || !source_->has_addresses()) info.flags |= TBUF_DEVICE_ALLOCATES_NO_ADDRESS;
    info.sync_granularity = source_ ? source_->sync_granularity() : UINT64_MAX;
  }

  void allocate(const tbuf_allocation& request, tbuf_memory& memory) {
    if (request.kind == TBUF_MEMORY_HOST || !source_) {
      // No device sees it, so any memory will do.
      if (posix_memalign(&memory.host, allocation_unit(), request.size) != 0) {
        fail(ErrorCode::out_of_memory, "cannot allocate ", request.size, " bytes of host memory");
      }
      memory.kind = TBUF_MEMORY_HOST;
      return;
    }
    auto holding = std::make_unique<Holding>(source_->allocate(request.size), source_.get());
    // A line that its last owner left dirty would one day be written over what the device wrote.
    holding->piece.block->flush({holding->piece.range.offset, request.size});
    publish(std::move(holding), memory);
  }

  void release(const tbuf_memory& memory) {
    if (memory.kind == TBUF_MEMORY_HOST) std::free(memory.host);
    delete static_cast<Holding*>(memory.state);
  }

  void import_memory(const tbuf_handle& handle, tbuf_memory& memory) const {
    switch (handle.type) {
      case TBUF_HANDLE_DEVICE_ADDRESS:  // Any address can go to a device. Copies check it.
        memory.kind = TBUF_MEMORY_DEVICE;
        memory.address = handle.value;
        return;
      case TBUF_HANDLE_DMA_BUF:
        publish(std::make_unique<Holding>(import_dma_buf(handle, memory.size, imports_are_cached_)),
                memory);
        return;
      case TBUF_HANDLE_MEMFD:
        publish(std::make_unique<Holding>(HugeBlock::import_memfd(handle, memory.size)), memory);
        return;
      default:
        fail(ErrorCode::unsupported,
             "phys imports a dma-buf, or a memfd of huge pages. Ordinary pages are scattered and "
             "may move, so copy them into a buffer of this device");
    }
  }

  void export_memory(const tbuf_memory& memory, tbuf_handle& handle) const {
    if (memory.state == nullptr) {
      fail(ErrorCode::unsupported,
           "only shared memory has a descriptor; allocate it as "
           "MemoryKind::shared on phys:udmabuf0, phys:heap or phys:hugetlb");
    }
    const auto& [piece, source] = holding_of(memory);
    if (source != nullptr) return source->export_as(handle, piece);
    piece.block->export_as(handle, piece.range);
  }

  void resolve(const tbuf_memory& memory, std::uint64_t offset, std::uint64_t& address,
               std::uint64_t& contiguous) const {
    const Piece& piece = piece_of(memory);
    const Extent extent = piece.block->locate(piece.range.offset + offset);
    address = extent.address;
    contiguous = std::min(extent.size, memory.size - offset);
  }

  void sync(const tbuf_span& span, tbuf_direction direction) const {
    const auto [block, rows] = reach(span);
    const bool writes = (span.flags & TBUF_SPAN_WRITE) != 0;
    if (direction == TBUF_TO_DEVICE) {
      writes ? block->finish_write(rows) : block->flush(rows);
    } else {
      writes ? block->prepare_modify(rows) : block->invalidate(rows);
    }
  }

  /// A write that failed ends here.
  void finish_read(const tbuf_span& span) const {
    if ((span.flags & TBUF_SPAN_WRITE) != 0) sync(span, TBUF_TO_DEVICE);
  }

  void prepare_write(const tbuf_span& span) const {
    const auto [block, rows] = reach(span);
    block->prepare_write(rows);
  }

  void read(const tbuf_span& from, void* to) const { read_region(from, to, nullptr); }
  void write(const tbuf_span& to, const void* from) const { write_region(to, from, nullptr); }

  void sync_region(const tbuf_span& span, tbuf_direction direction) const { sync(span, direction); }
  void prepare_write_region(const tbuf_span& span) const { prepare_write(span); }

  void read_region(const tbuf_span& from, void* to, const std::uint64_t* host_strides) const {
    const auto [block, rows] = reach(from);
    block->read(rows, to, host_strides);
  }

  void write_region(const tbuf_span& to, const void* from,
                    const std::uint64_t* host_strides) const {
    const auto [block, rows] = reach(to);
    block->write(rows, from, host_strides);
  }

  void fill(const tbuf_span& to, std::uint8_t value) const {
    const auto [block, rows] = reach(to);
    block->fill(rows, value);
  }

 private:
  /// The state of shared memory. An allocation goes back to its source.
  struct Holding {
    explicit Holding(Piece held, Source* from = nullptr) : piece(std::move(held)), source(from) {}
    Holding(const Holding&) = delete;
    ~Holding() {
      tbuf_error ignored;
      if (source != nullptr) plugin::guard(&ignored, [this] { source->release(piece); });
    }

    Piece piece;
    Source* source;
  };

  static const Holding& holding_of(const tbuf_memory& memory) {
    return *static_cast<const Holding*>(memory.state);
  }
  static const Piece& piece_of(const tbuf_memory& memory) { return holding_of(memory).piece; }

  static void publish(std::unique_ptr<Holding> holding, tbuf_memory& memory) {
    const auto& [block, range] = holding->piece;
    memory.kind = TBUF_MEMORY_SHARED;
    memory.host = block->data() + range.offset;
    memory.identity = block->identity(range.offset);
    memory.sync_granularity = block->sync_granularity();
    if (!block->is_cached()) memory.flags |= TBUF_MEMORY_UNCACHED;
    if (!block->is_writable()) memory.flags |= TBUF_MEMORY_READ_ONLY;
    if (block->has_address() && block->locate(range.offset).size >= range.size) {
      memory.address = block->locate(range.offset).address;
    } else {
      memory.flags |= TBUF_MEMORY_RESOLVED | (block->has_address() ? 0 : TBUF_MEMORY_NO_ADDRESS);
    }
    memory.state = holding.release();
  }

  std::pair<std::shared_ptr<Block>, Rows> reach(const tbuf_span& span) const {
    Piece whole = reach(*span.memory);
    const bool is_allocation =
        span.memory->state != nullptr && holding_of(*span.memory).source != nullptr;
    return {std::move(whole.block), Rows{whole.range.offset + span.offset, span.size, span.region,
                                         is_allocation && regions::has_only_padding(span)}};
  }

  Piece reach(const tbuf_memory& memory) const {
    if (memory.state != nullptr) return piece_of(memory);
    if (!source_) {
      fail(ErrorCode::unsupported, "phys:dmabuf has no region, so ", Hex{memory.address},
           " is out of its reach; open a URI whose region holds it");
    }
    // The whole is checked, so that a copy is refused before any of it is made.
    return source_->reach({memory.address, memory.size});
  }

  const std::string selector_;
  const bool imports_are_cached_;
  const std::unique_ptr<Source> source_;
};

}  // namespace
}  // namespace tbuf::phys

TBUF_EXPORT_BACKEND(tbuf::phys::PhysDevice)
