#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "core/diagnostics/redundant_sync_counter.h"
#include "core/memory/execution_context.h"
#include "core/memory/mapped_object.h"
#include "core/memory/pool.h"

namespace tbuf::detail {

class Memory;
struct Span;
using MemoryRef = std::shared_ptr<Memory>;

/// Names a space in which equal addresses are the same byte: the host's pointers, the addresses of
/// one piece of hardware, or the offsets in one object.
struct AddressSpaceId {
  std::uint64_t issuer = 0;
  std::uint64_t object = 0;

  friend auto operator<=>(const AddressSpaceId&, const AddressSpaceId&) = default;
};
inline constexpr AddressSpaceId host_pointers{};

/// While one of these lives, the release callbacks that fall due on its thread are gathered here
/// and not called. That lets the library drop memory where the program's code must not run.
class GatheredReleases {
 public:
  GatheredReleases();
  GatheredReleases(const GatheredReleases&) = delete;
  GatheredReleases& operator=(const GatheredReleases&) = delete;
  ~GatheredReleases();

  std::vector<std::function<void()>> callbacks;

 private:
  GatheredReleases* const outer_;
};

/// One allocation, import or wrapped range, shared by all that use it. Thread-safe.
class Memory : public std::enable_shared_from_this<Memory> {
 public:
  using Release = std::function<void()>;

  /// With an `order`, the memory is usable, and is freed, in that stream's order.
  static MemoryRef allocate(const DeviceRef& device, const char* name, std::uint64_t size,
                            MemoryKind kind, const StreamOrder& order = {});

  /// These two borrow the bytes, until `own` is called.
  static MemoryRef wrap_host(const void* data, std::uint64_t size, bool read_only);
  static MemoryRef import(const DeviceRef& device, const tbuf_handle& handle, std::uint64_t size);

  Memory(DeviceRef device, std::uint64_t size);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  virtual ~Memory();

  // Call these two only before another thread can see the memory.

  /// Has the memory call `release` at its end, and no longer count as borrowed.
  void own(Release release) noexcept;
  void make_read_only() { read_only_ = true; }

  // ---- What it is ----

  const DeviceRef& device() const { return device_; }
  const tbuf_memory& record() const { return *record_; }
  MemoryKind kind() const { return static_cast<MemoryKind>(record_->kind); }
  bool has_flag(std::uint32_t flag) const { return (record_->flags & flag) != 0; }
  RedundantSyncCounter& redundant_syncs() { return redundant_syncs_; }
  bool is_borrowed() const { return borrowed_; }
  bool has_release_callback() const { return release_ != nullptr; }
  bool is_read_only() const { return read_only_; }
  /// Whether the backend made the record, and so may be handed it.
  bool is_backends() const { return block_ || imported_; }

  /// Whether no descriptor reaches it, so that its bytes end with it and may be allocated again.
  bool is_unexported_allocation() const { return block_ && !block_->exported; }

  /// Whether it is an allocation of just this size, whose granules therefore hold nothing else.
  bool is_allocation_of(std::uint64_t size) const { return block_ && record_->size == size; }

  /// The host may use it with no sync.
  bool is_plain() const { return plain_; }
  /// The host may use it between syncs.
  bool is_shared_and_cached() const {
    return kind() == MemoryKind::shared && !has_flag(TBUF_MEMORY_UNCACHED);
  }
  /// It has a device's side that its backend can work on.
  bool is_on_device() const { return !plain_ && reachable_; }

  virtual std::uint32_t ordinal() const { return device_->info().ordinal; }
  virtual AddressSpace address_space() const {
    return static_cast<AddressSpace>(device_->info().address_space);
  }

  // ---- Its identity ----

  /// Calls `visit(AddressSpaceId, address of the first byte)` for each space in which other memory
  /// could name the same bytes. Memory that has no address is a space of its own.
  template <class Visit>
  void for_each_address(Visit visit) const {
    const auto visit_object = [&](const tbuf_identity& identity) {
      visit({identity.issuer, identity.object}, identity.offset);
    };
    const bool has_address = has_linear_address();
    if (record_->identity.object != 0) visit_object(record_->identity);
    if (has_inode_.load(std::memory_order_acquire)) visit_object(inode_);
    if (record_->host != nullptr) visit(host_pointers, number_of(record_->host));
    if (has_address) visit({number_of(device_->info().domain)}, record_->address);
    if (record_->host == nullptr && !has_address) visit({number_of(record_)}, 0);
  }

  /// Returns the device's address of a byte, and how many bytes are contiguous from there.
  /// Throws `unsupported` if the memory has no address.
  std::pair<std::uint64_t, std::uint64_t> resolve(std::uint64_t offset, const char* name) const;

  /// Call this once the backend has given out a descriptor for the memory. It returns true if the
  /// memory takes its identity from that, so that work which is already queued is not known by it.
  bool note_export(const tbuf_handle& handle);

  // ---- Who uses it ----

  /// The holders are the program's buffers and scopes. These say whether this is the first holder,
  /// or the last.
  bool add_holder() { return holders_++ == 0; }
  bool remove_holder() { return --holders_ == 0; }

  /// These two bracket each use by queued work. `stream` is as `StreamOrder::key` gives it.
  void add_queued_use(const void* stream);
  void remove_queued_use() { --queued_uses_; }
  bool has_queued_uses() const { return queued_uses_ != 0; }

  /// Call this when the last holder has gone. If only the stream in whose order the memory was
  /// allocated still uses it, the pool may at once give it to later work of that stream.
  void offer_to_its_stream() noexcept;

  /// A diagnostic sets this, to be called as the memory ends.
  std::atomic<void (*)(Memory&) noexcept> before_end{nullptr};

  // ---- The backend's calls, for a span that is one run. A subclass replaces them. ----

  virtual void sync(const Span& span, tbuf_direction direction, const ExecutionContext& context);
  virtual void read(const Span& from, void* to, const ExecutionContext& context);
  virtual void write(const Span& to, const void* from, const ExecutionContext& context);

  // ---- An error that nothing else is left to throw ----

  /// Keeps the error for `raise_deferred` to throw once.
  void defer(std::exception_ptr error) noexcept;
  void raise_deferred() {
    if (has_deferred_.load(std::memory_order_relaxed)) throw_deferred();
  }
  /// Whether any memory of the process keeps one.
  static bool any_has_deferred();

 protected:
  /// Describes memory that no backend knows.
  void describe(MemoryKind kind, void* host, std::uint64_t address, std::uint64_t granularity = 1);

 private:
  static std::uint64_t number_of(const void* pointer) {
    return reinterpret_cast<std::uintptr_t>(pointer);
  }

  bool has_linear_address() const {
    return is_on_device() && !has_flag(TBUF_MEMORY_RESOLVED | TBUF_MEMORY_NO_ADDRESS) &&
           (record_->address != 0 || record_->identity.object == 0);
  }

  void classify();
  bool identify_by(const tbuf_handle& handle);
  void identify_by_pointer();
  void publish_mapping(const tbuf_identity& identity);
  void throw_deferred();

  DeviceRef device_;
  tbuf_memory own_record_;
  tbuf_memory* record_ = &own_record_;
  StreamOrder order_;
  BlockRef block_;
  Release release_;
  // This is of its descriptor or its pointer, unless the backend's identity says the same.
  tbuf_identity inode_{};
  std::optional<MappedObject> mapping_;
  RedundantSyncCounter redundant_syncs_;
  std::exception_ptr deferred_;
  std::atomic<std::uint32_t> holders_{0};
  std::atomic<std::uint32_t> queued_uses_{0};
  std::atomic<bool> has_inode_{false};
  std::atomic<bool> left_its_stream_{false};
  std::atomic<bool> has_deferred_{false};
  bool offered_ = false;
  bool imported_ = false;
  bool borrowed_ = true;
  bool read_only_ = false;
  bool plain_ = false;
  bool reachable_ = true;
};

}  // namespace tbuf::detail
