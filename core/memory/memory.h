#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>

#include "core/diagnostics/redundant_sync_counter.h"
#include "core/memory/execution_context.h"
#include "core/memory/pool.h"

namespace tbuf::detail {

class Memory;
using MemoryRef = std::shared_ptr<Memory>;

/// Some bytes of one Memory, as a tensor reaches them. It borrows, and is never empty.
struct Span {
  Memory* memory;
  std::uint64_t offset;
  std::uint64_t size;
  const char* name;
  std::uint64_t tensor_offset = 0;
  std::uint32_t flags = 0;  ///< TBUF_SPAN_*

  bool reads() const { return (flags & TBUF_SPAN_READ) != 0; }
  bool writes() const { return (flags & TBUF_SPAN_WRITE) != 0; }
  bool is_sparse() const { return (flags & TBUF_SPAN_SPARSE) != 0; }

  Span with(std::uint32_t more_flags) const {
    return {memory, offset, size, name, tensor_offset, flags | more_flags};
  }

  Span part(std::uint64_t from, std::uint64_t count) const {
    return {memory, offset + from, count, name, tensor_offset + from, flags};
  }

  std::byte* host() const;
  tbuf_span abi() const;
  /// The same, for a call in which the device works on it.
  tbuf_span for_device() const;
};

/// The bytes of `a` that `b` reaches too, by any address. Its size is 0 if there are none.
Span intersection(const Span& a, const Span& b);

/// One allocation, import or wrapped range, shared by all that use it. Thread-safe.
class Memory : public std::enable_shared_from_this<Memory> {
 public:
  using Release = std::function<void()>;

  /// A `stream` makes it usable, and frees it, in that stream's order.
  static MemoryRef allocate(const DeviceRef& device, const char* name, std::uint64_t size,
                            MemoryKind kind, const std::shared_ptr<NativeStream>& stream = {});

  /// These two borrow, until `own` is called.
  static MemoryRef wrap_host(const void* data, std::uint64_t size, bool read_only);
  static MemoryRef import(const DeviceRef& device, const tbuf_handle& handle, std::uint64_t size);

  Memory(DeviceRef device, std::uint64_t size);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  virtual ~Memory();

  /// From now on it keeps itself alive, and calls `release` at its end. Before it is shared only.
  void own(Release release) noexcept;
  /// Before it is shared only.
  void make_read_only() { read_only_ = true; }

  /// They count the buffers on borrowed memory, and say whether this is the first, or the last.
  bool add_borrower() { return borrowers_++ == 0; }
  bool remove_borrower() { return --borrowers_ == 0; }

  /// Call once a descriptor for it has been given out.
  void mark_exported() const {
    if (block_) block_->exported = true;
  }

  const DeviceRef& device() const { return device_; }
  const tbuf_memory& record() const { return *record_; }
  MemoryKind kind() const { return static_cast<MemoryKind>(record_->kind); }
  bool has_flag(std::uint32_t flag) const { return (record_->flags & flag) != 0; }
  RedundantSyncCounter& redundant_syncs() { return redundant_syncs_; }
  bool is_borrowed() const { return borrowed_; }
  bool is_read_only() const { return read_only_; }
  /// Whether the backend made the record, and so may be handed it.
  bool is_backends() const { return block_ || imported_; }

  /// The host may use it with no sync.
  bool is_plain() const { return plain_; }
  /// The host may use it between syncs.
  bool is_shared_and_cached() const {
    return kind() == MemoryKind::shared && !has_flag(TBUF_MEMORY_UNCACHED);
  }
  /// It has a device's side that its backend can work on.
  bool is_on_device() const { return !plain_ && reachable_; }

  /// The device's address of a byte, and how many are contiguous from there.
  std::pair<std::uint64_t, std::uint64_t> resolve(std::uint64_t offset, const char* name) const;

  virtual std::uint32_t ordinal() const { return device_->info().ordinal; }
  virtual AddressSpace address_space() const {
    return static_cast<AddressSpace>(device_->info().address_space);
  }

  virtual void sync(const Span& span, tbuf_direction direction, const ExecutionContext& context);
  /// Call before the host overwrites a span of shared memory.
  virtual void prepare_write(const Span& span);
  virtual void read(const Span& from, void* to, const ExecutionContext& context);
  virtual void write(const Span& to, const void* from, const ExecutionContext& context);

  /// Keeps an error that a destructor could not throw, for `raise_deferred` to throw once.
  void defer(std::exception_ptr error) noexcept;
  void raise_deferred() {
    if (has_deferred_.load(std::memory_order_relaxed)) throw_deferred();
  }

 protected:
  /// For memory that no backend knows.
  void describe(MemoryKind kind, void* host, std::uint64_t address);

  /// Fetches the granules that the span covers only in part, so that flushing them is harmless.
  void fetch_edges(const Span& span, std::uint64_t granule);

 private:
  void classify();
  void throw_deferred();

  DeviceRef device_;
  tbuf_memory own_record_;
  tbuf_memory* record_ = &own_record_;
  std::unique_ptr<Pool::Block> block_;
  std::shared_ptr<NativeStream> stream_;
  Release release_;
  RedundantSyncCounter redundant_syncs_;
  std::exception_ptr deferred_;
  std::atomic<std::uint32_t> borrowers_{0};
  std::atomic<bool> has_deferred_{false};
  bool imported_ = false;
  bool borrowed_ = true;
  bool read_only_ = false;
  bool plain_ = false;
  bool reachable_ = true;
};

inline std::byte* Span::host() const {
  return static_cast<std::byte*>(memory->record().host) + offset;
}

inline tbuf_span Span::abi() const {
  return {sizeof(tbuf_span), &memory->record(), offset, size, flags, name, tensor_offset};
}

inline tbuf_span Span::for_device() const {
  memory->redundant_syncs().note_device_work();
  return abi();
}

}  // namespace tbuf::detail
