// The functions of XRT that the layer defines. They come first in the dynamic linker's order.
#include <dlfcn.h>
#include <sys/stat.h>

// XRT's headers leave their functions to the compiler's default, which here is to hide them.
#pragma GCC visibility push(default)
#include <experimental/xrt_system.h>
#include <xrt/xrt_kernel.h>
#pragma GCC visibility pop

#include <bit>
#include <cstring>
#include <filesystem>
#include <map>
#include <system_error>
#include <utility>

#include "tests/doubles/xrt/design.h"
#include "tests/doubles/xrt/layer.h"
#include "tests/doubles/xrt/memory.h"

namespace tbuf::xrt_layer {
namespace {

using Flags = xrt::bo::flags;
using Lock = std::lock_guard<std::recursive_mutex>;

constexpr unsigned card_count = 2;
constexpr std::size_t engine_block = 64;

/// What the layer knows about an xrt::bo.
struct Object {
  std::shared_ptr<Pages> pages;  ///< Null for a user pointer.
  std::shared_ptr<Allocation> allocation;
  Flags flags;
  std::size_t offset = 0;          ///< Of a sub-buffer, in the allocation.
  std::size_t address_offset = 0;  ///< The same as XRT reckons it: from the parent alone.
};

struct State {
  std::map<const void*, unsigned> cards;    ///< By xclDeviceHandle.
  std::map<const void*, Object> objects;    ///< By xrt::bo_impl.
  std::map<const void*, unsigned> runners;  ///< The card of each xrt::kernel_impl and run_impl.
  std::map<ino_t, Object> exported;         ///< Kept for ever, as a descriptor may be.
  Counters counters{};
  int sync_failure = 0;
  int run_failure = 0;
};

State& state() {
  static State& instance = *new State;
  return instance;
}

/// Calls XRT's own definition.
template <class Result = void, class... Arguments>
Result call_real(const char* symbol, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(::dlsym(RTLD_NEXT, symbol))(arguments...);
}

/// Chooses noop mode. XRT looks for it in $XILINX_XRT/lib, which Debian's layout lacks.
[[gnu::constructor]] void enter_noop_mode() {
  Dl_info library;
  ::dladdr(::dlsym(RTLD_NEXT, "xrtDeviceOpen"), &library);
  const char* scratch = std::getenv("TEST_TMPDIR");
  const std::filesystem::path root =
      (scratch != nullptr ? scratch : std::filesystem::temp_directory_path()) / "xrt-layer";
  std::error_code already_there;
  std::filesystem::create_directories(root);
  std::filesystem::create_directory_symlink(std::filesystem::path(library.dli_fname).parent_path(),
                                            root / "lib", already_there);
  ::setenv("XILINX_XRT", root.c_str(), 1);
  ::setenv("XCL_EMULATION_MODE", "noop", 1);
}

xrt::bo real_user_object(xclDeviceHandle device, void* pointer, std::size_t size, unsigned bank) {
  xrt::bo object;
  call_real("_ZN3xrt2boC1EPvS1_mNS0_5flagsEj", &object, device, pointer, size, Flags::normal, bank);
  return object;
}

/// The handle of `real`, made so that the layer forgets the object with its last copy.
std::shared_ptr<xrt::bo_impl> track(const xrt::bo& real, const Object& object) {
  state().objects.emplace(real.get_handle().get(), object);
  return {real.get_handle().get(), [held = real](xrt::bo_impl* key) mutable {
            const Lock lock(layer_mutex());
            const auto forgotten = state().objects.extract(key);
            held = {};
          }};
}

std::shared_ptr<Allocation> allocate(xclDeviceHandle device, unsigned bank, std::size_t size,
                                     std::byte* host_bytes = nullptr) {
  return std::make_shared<Allocation>(state().cards.at(device), bank, size, host_bytes);
}

Object& object_of(const xrt::bo& object) { return state().objects.at(object.get_handle().get()); }

void require(bool condition, const char* message) {
  if (!condition) throw std::system_error(EINVAL, std::generic_category(), message);
}

ino_t inode_of(int descriptor, std::size_t* size = nullptr) {
  struct stat status{};
  require(::fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode), "failed to import BO");
  if (size != nullptr) *size = status.st_size;
  return status.st_ino;
}

/// Leaves equal bytes alone: threads may sync what others read, and DMA is no race.
void move_bytes(std::byte* to, const std::byte* from, std::size_t size) {
  if (std::memcmp(to, from, size) != 0) std::memcpy(to, from, size);
}

}  // namespace

Counters counters() {
  const Lock lock(layer_mutex());
  state().counters.live_objects = state().objects.size();
  return state().counters;
}

void fail_next_sync(int error_number) {
  const Lock lock(layer_mutex());
  state().sync_failure = error_number;
}

void fail_next_run(int state_at_end) {
  const Lock lock(layer_mutex());
  state().run_failure = state_at_end;
}

}  // namespace tbuf::xrt_layer

namespace xrt {

using namespace tbuf::xrt_layer;

// ---- Cards ----

unsigned int system::enumerate_devices() {
  call_real<unsigned>("_ZN3xrt6system17enumerate_devicesEv");
  return card_count;
}

device::device(unsigned int didx) {
  require(didx < card_count, "Could not open device");
  const Lock lock(layer_mutex());
  call_real("_ZN3xrt6deviceC1Ej", this, didx);
  state().cards[static_cast<xclDeviceHandle>(*this)] = didx;
}

std::any device::get_info_std(info::device param, const detail::abi& /*abi*/) const {
  const Lock lock(layer_mutex());
  const unsigned card = state().cards.at(static_cast<xclDeviceHandle>(*this));
  if (param == info::device::m2m) return card == 0;
  if (param == info::device::bdf) return std::string(card == 0 ? "0000:3b:00.1" : "0000:d8:00.1");
  require(param == info::device::name, "no such query");
  return std::string("test layer over XRT's noop mode");
}

// ---- Buffer objects ----

bo::bo(xclDeviceHandle dhdl, size_t size, flags flags, memory_group grp) {
  if (size > bank_size) throw std::bad_alloc();
  const Lock lock(layer_mutex());
  const auto pages = std::make_shared<Pages>(size, -1);
  const Object object{
      pages, allocate(dhdl, grp, size, flags == flags::host_only ? pages->bytes() : nullptr),
      flags};
  bo real;
  if (flags == flags::device_only) {
    call_real("_ZN3xrt2boC1EPvmNS0_5flagsEj", &real, dhdl, size, flags, grp);
  } else {
    real = real_user_object(dhdl, pages->bytes(), size, grp);
  }
  handle = track(real, object);
}

bo::bo(xclDeviceHandle dhdl, void* userptr, size_t sz, flags flags, memory_group grp) {
  const Lock lock(layer_mutex());
  handle =
      track(real_user_object(dhdl, userptr, sz, grp), {nullptr, allocate(dhdl, grp, sz), flags});
}

bo::bo(xclDeviceHandle dhdl, xclBufferExportHandle ehdl) {
  const Lock lock(layer_mutex());
  std::size_t size = 0;
  const auto own = state().exported.find(inode_of(ehdl, &size));
  Object object =
      own != state().exported.end() && own->second.allocation->card == state().cards.at(dhdl)
          ? own->second
          : Object{nullptr, allocate(dhdl, 0, size), flags::normal};
  object.pages = std::make_shared<Pages>(size, ehdl);
  object.flags = flags::normal;
  handle =
      track(real_user_object(dhdl, object.pages->bytes(), size, object.allocation->bank), object);
}

bo::bo(const bo& parent, size_t size, size_t offset) {
  const Lock lock(layer_mutex());
  bo real;
  call_real("_ZN3xrt2boC1ERKS0_mm", &real, &parent, size, offset);
  Object object = object_of(parent);
  object.offset += offset;
  object.address_offset = offset;
  handle = track(real, object);
}

uint64_t bo::address() const {
  const Lock lock(layer_mutex());
  return object_of(*this).allocation->address + object_of(*this).address_offset;
}

bo::flags bo::get_flags() const {
  const Lock lock(layer_mutex());
  return object_of(*this).flags;
}

xclBufferExportHandle bo::export_buffer() {
  const Lock lock(layer_mutex());
  const Object& object = object_of(*this);
  require(object.pages != nullptr, "failed to export BO");
  const int descriptor = object.pages->descriptor();
  state().exported.emplace(inode_of(descriptor), object);
  return descriptor;
}

void bo::sync(xclBOSyncDirection dir, size_t sz, size_t offset) {
  const Lock lock(layer_mutex());
  if (const int number = std::exchange(state().sync_failure, 0); number != 0) {
    throw std::system_error(number, std::system_category(), "unable to sync BO");
  }
  require(sz != 0 && offset <= size() && sz <= size() - offset, "unable to sync BO");
  std::byte* host = map<std::byte*>() + offset;
  std::byte* card = object_of(*this).allocation->bytes() + object_of(*this).offset + offset;
  dir == XCL_BO_SYNC_BO_TO_DEVICE ? move_bytes(card, host, sz) : move_bytes(host, card, sz);
  state().counters.bytes_synced += sz;
  ++state().counters.transfers;
}

// Where XRT would warn and go through the host, this throws. Like XRT, it leaves out the offset
// of a sub-buffer.
void bo::copy(const bo& src, size_t sz, size_t src_offset, size_t dst_offset) {
  const Lock lock(layer_mutex());
  const Allocation& to = *object_of(*this).allocation;
  const Allocation& from = *object_of(src).allocation;
  require(sz != 0 && dst_offset + sz <= size() && src_offset + sz <= src.size(), "past the end");
  require(to.card == 0 && from.card == 0, "no M2M engine");
  require((sz | src_offset | dst_offset) % engine_block == 0, "the M2M engine needs whole blocks");
  std::memcpy(to.bytes() + dst_offset, from.bytes() + src_offset, sz);
  state().counters.bytes_copied += sz;
  ++state().counters.transfers;
}

// ---- Kernels ----

kernel::kernel(const device& device, const uuid& xclbin_id, const std::string& name,
               cu_access_mode mode) {
  const Lock lock(layer_mutex());
  call_real(
      "_ZN3xrt6kernelC1ERKNS_6deviceERKNS_4uuidERKNSt7__cxx1112basic_stringIcSt11char_"
      "traitsIcESaIcEEENS0_14cu_access_modeE",
      this, &device, &xclbin_id, &name, mode);
  state().runners[handle.get()] = state().cards.at(static_cast<xclDeviceHandle>(device));
}

run::run(const kernel& krnl) {
  const Lock lock(layer_mutex());
  call_real("_ZN3xrt3runC1ERKNS_6kernelE", this, &krnl);
  auto& runners = tbuf::xrt_layer::state().runners;
  runners[handle.get()] = runners.at(krnl.get_handle().get());
}

// The work happens here and not in start(), so that a missing wait shows. It reads the command
// that XRT built, and takes the last compute unit that this allows.
ert_cmd_state run::wait(const std::chrono::milliseconds& timeout) const {
  const Lock lock(layer_mutex());
  State& layer = tbuf::xrt_layer::state();
  const auto result = call_real<ert_cmd_state>(
      "_ZNK3xrt3run4waitERKNSt6chrono8durationIlSt5ratioILl1ELl1000EEEE", this, &timeout);
  if (layer.run_failure != 0)
    return static_cast<ert_cmd_state>(std::exchange(layer.run_failure, 0));

  const auto* words = reinterpret_cast<const std::uint32_t*>(get_ert_packet());
  const unsigned card = layer.runners.at(handle.get());
  try {
    run_compute_unit(std::bit_width(words[1]) - 1, words + 2, [&](auto address, auto size) {
      return card_bytes(card, address, size).data();
    });
  } catch (const std::out_of_range&) {
    return ERT_CMD_STATE_ERROR;
  }
  ++layer.counters.kernel_runs;
  return result;
}

}  // namespace xrt
