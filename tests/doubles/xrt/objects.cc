// The layer's buffer objects, after XRT's xrt_bo.cpp and the drivers' xocl_bo.c and zocl_bo.c.
#include <sys/stat.h>

#include <cstring>
#include <utility>

#include "tests/doubles/xrt/design.h"
#include "tests/doubles/xrt/state.h"

namespace tbuf::xrt_layer {
namespace {

using Flags = xrt::bo::flags;

constexpr std::size_t engine_block = 64;

/// What the driver knows of an object.
struct GemObject {
  unsigned card;
  Flags flags;
  std::shared_ptr<Pages> pages;            ///< Null for a user pointer.
  std::shared_ptr<Allocation> allocation;  ///< Null for another device's dma-buf on a PCIe card.
  /// Each xrt::bo of the object has this one handle, and closes it as it ends.
  std::shared_ptr<bool> has_open_handle = std::make_shared<bool>(true);
  bool has_freed_heap = false;
};

/// What the layer knows of an xrt::bo.
struct Object {
  std::shared_ptr<GemObject> gem;
  std::shared_ptr<Pages> mapping;
  bool owns_heap = false;
  std::shared_ptr<bool> has_open_handle = gem->has_open_handle;
  std::shared_ptr<xrt::bo_impl> parent{};
  std::size_t offset = 0;          ///< Of a sub-buffer, in the allocation.
  std::size_t address_offset = 0;  ///< The same as XRT reckons it: from the parent alone.
};

struct Objects {
  std::map<const void*, Object> live;  ///< By xrt::bo_impl.
  /// By card and inode. They are kept for ever, as a descriptor may be.
  std::map<std::pair<unsigned, ino_t>, std::shared_ptr<GemObject>> dma_bufs;
  int next_sync_failure = 0;
};

Objects& objects() {
  static Objects& instance = *new Objects;
  return instance;
}

Object& object_of(const xrt::bo& object) { return objects().live.at(object.get_handle().get()); }

xrt::bo real_user_object(xclDeviceHandle device, void* pointer, std::size_t size, unsigned bank) {
  xrt::bo object;
  call_real("_ZN3xrt2boC1EPvS1_mNS0_5flagsEj", &object, device, pointer, size, Flags::normal, bank);
  return object;
}

/// The handle of `real`, made so that the layer forgets the object with its last copy.
std::shared_ptr<xrt::bo_impl> track(const xrt::bo& real, const Object& object) {
  objects().live.emplace(real.get_handle().get(), object);
  ++layer().counters.live_objects;
  return {real.get_handle().get(), [held = real](xrt::bo_impl* key) mutable {
            const Lock lock(layer_mutex());
            const Object ended = std::move(objects().live.extract(key).mapped());
            --layer().counters.live_objects;
            if (ended.parent == nullptr) *ended.has_open_handle = false;
            if (ended.owns_heap) ended.gem->has_freed_heap = true;
            held = {};
          }};
}

[[noreturn]] void refuse_allocation(const Card& card) {
  if (layer().release == Release::v2_13 || card.is_zynq()) throw std::bad_alloc();
  throw std::system_error(1, std::system_category(), "failed to allocate bo");  // The ioctl's -1.
}

/// With `host_bytes` the card has no copy of its own.
std::shared_ptr<Allocation> allocate(xclDeviceHandle device, unsigned bank, std::size_t size,
                                     std::byte* host_bytes) {
  const Card& card = layer().card_of(device);
  if (card.board == Board::ryzen_npu) throw std::runtime_error("unsupported buffer type");
  if (card.board == Board::alveo_without_xclbin && !card.design) refuse_allocation(card);
  try {
    return std::make_shared<Allocation>(layer().index_of(device), card.is_zynq() ? 0 : bank, size,
                                        host_bytes);
  } catch (const std::bad_alloc&) {
    refuse_allocation(card);
  }
}

/// Passes on the driver's error number as the release does. Returns whether it is 0.
bool driver_accepts(int error, const char* message) {
  if (error == 0) return true;
  if (layer().release == Release::v2_13)
    throw std::system_error(error, std::system_category(), message);
  errno = error;
  return false;
}

int sync_error(const Object& object, std::size_t whole, std::size_t size, std::size_t offset) {
  if (const int error = std::exchange(objects().next_sync_failure, 0)) return error;
  if (!*object.has_open_handle) return ENOENT;
  if (object.gem->allocation == nullptr) return EOPNOTSUPP;
  const bool lacks_dma = layer().cards.at(object.gem->card).board == Board::alveo_without_dma;
  if (lacks_dma && object.gem->flags != Flags::host_only) {
    // XRT has the M2M engine copy the object's whole size from the offset on.
    if (object.gem->flags != Flags::normal || offset != 0 || size % engine_block != 0)
      return EINVAL;
  }
  return size == 0 || offset > whole || size > whole - offset ? EINVAL : 0;
}

struct stat status_of(int descriptor) {
  struct stat status{};
  require(::fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode), "failed to import BO");
  return status;
}

}  // namespace

void fail_next_sync(int error_number) {
  const Lock lock(layer_mutex());
  objects().next_sync_failure = error_number;
}

}  // namespace tbuf::xrt_layer

namespace xrt {

using namespace tbuf::xrt_layer;

bo::bo(xclDeviceHandle dhdl, size_t size, flags flags, memory_group grp) {
  const Lock lock(layer_mutex());
  const bool on_zynq = layer().card_of(dhdl).is_zynq();
  if (size > bank_size) refuse_allocation(layer().card_of(dhdl));
  const auto pages = std::make_shared<Pages>(size, -1);
  const bool has_one_copy = on_zynq ? flags != flags::cacheable : flags == flags::host_only;
  const auto gem = std::make_shared<GemObject>(
      GemObject{layer().index_of(dhdl), flags, pages,
                allocate(dhdl, grp, size, has_one_copy ? pages->bytes() : nullptr)});
  if (on_zynq && !has_one_copy) gem->allocation->put_behind_cache(pages->bytes());
  bo real;
  if (flags == flags::device_only) {
    call_real("_ZN3xrt2boC1EPvmNS0_5flagsEj", &real, dhdl, size, flags, grp);
  } else {
    real = real_user_object(dhdl, pages->bytes(), size, grp);
  }
  handle = track(real, {gem, pages, flags == flags::normal && !on_zynq});
}

bo::bo(xclDeviceHandle dhdl, void* userptr, size_t sz, flags flags, memory_group grp) {
  const Lock lock(layer_mutex());
  const Card& card = layer().card_of(dhdl);
  require(card.board != Board::alveo_without_dma, "userptr is not supported for NoDMA platforms");
  // Only one page is sure to be physically contiguous.
  if (card.is_zynq() && sz > 4096) refuse_allocation(card);
  const auto gem = std::make_shared<GemObject>(
      GemObject{layer().index_of(dhdl), flags, nullptr, allocate(dhdl, grp, sz, nullptr)});
  if (card.is_zynq()) gem->allocation->put_behind_cache(static_cast<std::byte*>(userptr));
  handle = track(real_user_object(dhdl, userptr, sz, grp), {gem});
}

// zocl reports a bank and flags for another driver's dma-buf that mean nothing.
bo::bo(xclDeviceHandle dhdl, xclBufferExportHandle ehdl) {
  constexpr unsigned unused_bank = 2;
  const Lock lock(layer_mutex());
  const struct stat file = status_of(ehdl);
  const auto mapping = std::make_shared<Pages>(file.st_size, ehdl);
  const bool on_zynq = layer().card_of(dhdl).is_zynq();
  std::shared_ptr<GemObject>& gem = objects().dma_bufs[{layer().index_of(dhdl), file.st_ino}];
  if (gem == nullptr) {
    gem = std::make_shared<GemObject>(
        GemObject{layer().index_of(dhdl), on_zynq ? flags::cacheable : flags::normal, mapping,
                  on_zynq ? allocate(dhdl, 0, file.st_size, mapping->bytes()) : nullptr});
  }
  if (!*gem->has_open_handle) gem->has_open_handle = std::make_shared<bool>(true);
  const unsigned bank = on_zynq || gem->allocation == nullptr ? unused_bank : gem->allocation->bank;
  handle = track(real_user_object(dhdl, mapping->bytes(), file.st_size, bank), {gem, mapping});
}

bo::bo(const bo& parent, size_t size, size_t offset) {
  const Lock lock(layer_mutex());
  bo real;
  call_real("_ZN3xrt2boC1ERKS0_mm", &real, &parent, size, offset);
  Object object = object_of(parent);
  object.owns_heap = false;
  object.parent = parent.get_handle();
  object.offset += offset;
  object.address_offset = offset;
  handle = track(real, object);
}

uint64_t bo::address() const {
  const Lock lock(layer_mutex());
  const Object& object = object_of(*this);
  return (object.gem->allocation ? object.gem->allocation->address : UINT64_MAX) +
         object.address_offset;
}

bo::flags bo::get_flags() const {
  const Lock lock(layer_mutex());
  return object_of(*this).gem->flags;
}

xclBufferExportHandle bo::export_buffer() {
  const Lock lock(layer_mutex());
  const std::shared_ptr<GemObject>& gem = object_of(*this).gem;
  require(gem->pages != nullptr && *object_of(*this).has_open_handle, "failed to export BO");
  const int descriptor = gem->pages->descriptor();
  objects().dma_bufs[{gem->card, status_of(descriptor).st_ino}] = gem;
  return descriptor;
}

void bo::sync(xclBOSyncDirection dir, size_t sz, size_t offset) {
  const Lock lock(layer_mutex());
  const Object& object = object_of(*this);
  if (!driver_accepts(sync_error(object, size(), sz, offset), "unable to sync BO")) return;
  object.gem->allocation->sync(map<std::byte*>() - object.offset, object.offset + offset, sz,
                               dir == XCL_BO_SYNC_BO_TO_DEVICE);
  layer().counters.syncs_of_freed_heap += object.gem->has_freed_heap ? 1 : 0;
  layer().counters.bytes_synced += sz;
  ++layer().counters.transfers;
}

// Where XRT would warn and go through the host, this throws. Like XRT, it leaves out the offset
// of a sub-buffer.
void bo::copy(const bo& src, size_t sz, size_t src_offset, size_t dst_offset) {
  const Lock lock(layer_mutex());
  const Object& to = object_of(*this);
  const Object& from = object_of(src);
  require(sz != 0 && dst_offset + sz <= size() && src_offset + sz <= src.size(), "past the end");
  require(to.gem->card == from.gem->card && layer().cards.at(to.gem->card).has_m2m(),
          "no M2M engine");
  const bool is_valid = (sz | src_offset | dst_offset) % engine_block == 0 && *to.has_open_handle &&
                        *from.has_open_handle && to.gem->allocation && from.gem->allocation;
  if (!driver_accepts(is_valid ? 0 : EINVAL, "unable to copy BO")) return;
  std::memcpy(to.gem->allocation->bytes() + dst_offset, from.gem->allocation->bytes() + src_offset,
              sz);
  layer().counters.bytes_copied += sz;
  ++layer().counters.transfers;
}

}  // namespace xrt
