#include "backends/xrt/card.h"

#include <mutex>

#include "backends/xrt/discovery.h"
#include "backends/xrt/runtime.h"
#include "backends/xrt/xclbin.h"

namespace tbuf::xrt_backend {
namespace {

using plugin::fail;
using plugin::Hex;

template <xrt::info::device feature>
bool has_feature(const xrt::device& device) {
  try {
    return device.get_info<feature>();
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

std::shared_ptr<Card> Card::open(std::uint32_t index) {
  static posix::ForkSafeMutex mutex;
  static auto& cards = *new std::map<std::uint32_t, std::weak_ptr<Card>>;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Card> card = cards[index].lock();
  if (card == nullptr) cards[index] = card = std::make_shared<Card>(index);
  return card;
}

Card::Card(std::uint32_t index)
    : device_(open_card(index)),
      description_(describe(device_)),
      is_noop_(xrt_backend::is_noop(device_)),
      is_embedded_(xrt_backend::is_embedded(device_)),
      // Without one, xrt::bo::copy prints a warning and goes through the host.
      has_copy_engine_(has_feature<xrt::info::device::m2m>(device_)),
      lacks_dma_(has_feature<xrt::info::device::nodma>(device_)) {}

Object& Card::add(xrt::bo object, Origin origin) {
  const std::shared_ptr<Object> added(
      new Object(std::move(object), origin, is_embedded_), [this](Object* ended) {
        std::shared_ptr<xrt::bo_impl> handle = ended->native().get_handle();
        delete ended;
        dma_bufs_.drop(std::move(handle));
      });
  const std::lock_guard lock(mutex_);
  if (added->host() == nullptr && has_copy_engine_) {
    added->use_bounce(share_bounce(bank_of(added->native())));
  }
  objects_.emplace(added->address(), added);
  return *added;
}

std::shared_ptr<Bounce> Card::share_bounce(std::uint32_t bank) {
  std::shared_ptr<Bounce> bounce = bounce_.lock();
  if (bounce == nullptr) {
    bounce = std::make_shared<Bounce>();
    bounce->object = xrt::bo(device_, Bounce::size,
                             lacks_dma_ ? xrt::bo::flags::host_only : xrt::bo::flags::normal, bank);
    bounce_ = bounce;
  }
  return bounce;
}

Bounce* Card::lend_bounce(Object& object) {
  if (!has_copy_engine_) return nullptr;
  const std::lock_guard lock(mutex_);
  try {
    if (object.bounce() == nullptr) object.use_bounce(share_bounce(bank_of(object.native())));
  } catch (const std::exception&) {
    return nullptr;
  }
  return object.bounce();
}

void Card::remove(const Object& object) {
  std::unique_lock lock(mutex_);
  auto entry = objects_.lower_bound(object.address());
  while (entry->second.get() != &object) ++entry;
  std::shared_ptr<Object> removed = std::move(entry->second);
  objects_.erase(entry);
  lock.unlock();
  release(std::move(removed));
}

std::shared_ptr<Object> Card::find(std::uint64_t address, std::uint64_t size) const {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Object> found;
  for (auto entry = objects_.upper_bound(address); entry != objects_.begin();) {
    const std::shared_ptr<Object>& object = (--entry)->second;
    const std::uint64_t offset = address - object->address();
    if (offset >= object->size() || size > object->size() - offset) continue;
    if (!is_noop_) return object;
    if (found != nullptr && found->host() != object->host()) {
      fail(ErrorCode::unsupported, "address ", Hex{address},
           " lies in several buffers, since XRT's noop mode gives them all one address; copy "
           "through the buffer that owns the memory");
    }
    found = object;
  }
  if (found == nullptr) {
    fail(ErrorCode::unsupported, "the host cannot reach the ", size, " bytes at ", Hex{address},
         ", which lie in no buffer object that tensorbuf knows on this card; kernels can still use "
         "them, and copies can once their xrt::bo is adopted with tbuf::from_xrt");
  }
  return found;
}

}  // namespace tbuf::xrt_backend
