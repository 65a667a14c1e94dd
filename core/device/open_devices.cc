#include "core/device/open_devices.h"

#include <algorithm>
#include <list>
#include <thread>

#include "core/base/condition.h"
#include "core/base/fork.h"
#include "core/base/text.h"
#include "core/diagnostics/race_checker.h"
#include "core/diagnostics/trace.h"
#include "core/plugin/backend_registry.h"

namespace tbuf::detail {
namespace {

/// A device from the start of its `open` to the end of its `close`.
struct Entry {
  /// Whether another thread is opening or closing it.
  bool is_in_others_hands() const {
    return device.expired() && handler != std::this_thread::get_id() &&
           generation == fork_generation();
  }

  std::string backend;
  std::vector<std::string> spellings{};
  std::weak_ptr<DeviceState> device{};
  std::thread::id handler = std::this_thread::get_id();  ///< It is inside `open` or `close`.
  unsigned generation = fork_generation();  ///< A forked child does not wait for its parent's.
};

/// The lock guards only the list. Backends are called outside it.
class OpenDevices {
 public:
  // It is never destroyed, so that static buffers may outlive main.
  static OpenDevices& instance() {
    static OpenDevices& devices = *new OpenDevices;
    return devices;
  }

  DeviceRef open(const DeviceUri& uri) {
    const tbuf_backend& backend = find_backend(uri.backend);
    const std::string spelling = uri.to_string();
    std::unique_lock lock(static_cast<std::mutex&>(mutex_));
    const auto is_in_the_way = [&](const Entry& entry) {
      return entry.backend == uri.backend && entry.is_in_others_hands();
    };
    for (;; changed_.wait(lock)) {
      if (DeviceRef device = find(spelling, spelling)) return device;
      if (std::ranges::none_of(entries_, is_in_the_way)) break;
    }
    const auto entry = entries_.insert(entries_.end(), {uri.backend});
    lock.unlock();

    DeviceRef opened = open_anew(backend, uri, entry);
    const std::scoped_lock relock(mutex_);
    changed_.notify_all();
    if (DeviceRef same = find(opened->uri(), spelling)) return same;
    entry->spellings = {opened->uri(), spelling};
    entry->device = opened;
    entry->handler = {};
    return opened;
  }

 private:
  using Entries = std::list<Entry>;

  OpenDevices() = default;

  /// Returns the open device that has the `known` spelling, and remembers the `given` one for it.
  DeviceRef find(const std::string& known, const std::string& given) {
    if (known == "cpu") return host_device();
    for (Entry& entry : entries_) {
      if (std::ranges::count(entry.spellings, known) == 0) continue;
      if (std::ranges::count(entry.spellings, given) == 0) entry.spellings.push_back(given);
      if (DeviceRef device = entry.device.lock()) return device;
    }
    return nullptr;
  }

  DeviceRef open_anew(const tbuf_backend& backend, const DeviceUri& uri, Entries::iterator entry) {
    DeviceState* device = nullptr;
    try {
      device = new DeviceState(backend, uri);
    } catch (...) {
      erase(entry);
      throw;
    }
    if (device->checks_order()) race_checker::add_device();
    return {device, [this, entry](DeviceState* closing) { close(closing, entry); }};
  }

  void close(DeviceState* device, Entries::iterator entry) {
    {
      const std::scoped_lock lock(mutex_);
      entry->handler = std::this_thread::get_id();
    }
    if (device->checks_order()) race_checker::remove_device();
    delete device;
    erase(entry);
  }

  void erase(Entries::iterator entry) {
    const std::scoped_lock lock(mutex_);
    entries_.erase(entry);
    changed_.notify_all();
  }

  ForkSafeMutex mutex_;
  Condition changed_;
  Entries entries_;
};
[[maybe_unused]] const OpenDevices& open_devices_at_load = OpenDevices::instance();

DeviceRef open_automatically(const DeviceUri& uri) {
  if (!uri.selector.empty() || uri.options.size() != uri.options.count("pool")) {
    fail(ErrorCode::invalid_argument, "cannot open ", quote(uri.to_string()),
         ": auto takes no selector, and no option but pool");
  }
  for (const DeviceInfo& device : devices()) {
    if (!device.available || (find_backend(device.backend).flags & TBUF_BACKEND_AUTO) == 0)
      continue;
    DeviceUri candidate = DeviceUri::parse(device.uri);
    candidate.options.insert(uri.options.begin(), uri.options.end());
    try {
      return OpenDevices::instance().open(candidate);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::invalid_argument) throw;
    }
  }
  return OpenDevices::instance().open({"cpu", "", uri.options});
}

}  // namespace

DeviceRef open_device(std::string_view uri) {
  trace::start();
  const DeviceUri parsed = DeviceUri::parse(uri);
  if (parsed.backend == "auto") return open_automatically(parsed);
  try {
    return OpenDevices::instance().open(parsed);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unavailable) throw;
    std::vector<std::string> usable;
    for (const DeviceInfo& device : devices()) {
      if (device.available) usable.push_back(device.uri);
    }
    fail(error.code(), error.what(), " (usable devices: ", join(usable), ")");
  }
}

std::optional<std::string> device_from_environment() {
  const char* variable = secure_getenv("TBUF_DEVICE");
  std::string uri = trim(variable != nullptr ? variable : "");
  return uri.empty() ? std::nullopt : std::optional(std::move(uri));
}

}  // namespace tbuf::detail
