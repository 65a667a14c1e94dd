#include "core/device/open_devices.h"

#include <algorithm>
#include <list>
#include <map>
#include <thread>

#include "core/base/condition.h"
#include "core/base/fork.h"
#include "core/base/text.h"
#include "core/diagnostics/race_checker.h"
#include "core/diagnostics/trace.h"
#include "core/plugin/backend_registry.h"

namespace tbuf::detail {
namespace {

using ConnectionRef = std::shared_ptr<Connection>;

/// A connection from the start of its `open` to the end of its `close`.
struct Entry {
  /// Whether another thread is opening or closing it.
  bool is_in_others_hands() const {
    return connection.expired() && handler != std::this_thread::get_id() &&
           generation == fork_generation();
  }

  std::string backend;
  std::vector<std::string> spellings{};  ///< They have none of the core's options.
  std::weak_ptr<Connection> connection{};
  std::map<std::string, std::weak_ptr<DeviceState>> devices{};  ///< Its users, by their URIs.
  std::thread::id handler = std::this_thread::get_id();         ///< It is inside `open` or `close`.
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
    uri.pool_size();  // A bad one is refused before the backend is asked.
    const ConnectionRef connection = connect(backend, uri);
    const DeviceUri canonical{uri.backend, connection->uri.selector, uri.options};
    const std::string text = canonical.to_string();
    if (text == "cpu") return host_device();

    const std::scoped_lock lock(mutex_);
    Entry& entry = *std::ranges::find_if(entries_, [&](const Entry& each) {
      return !each.connection.owner_before(connection) && !connection.owner_before(each.connection);
    });
    std::erase_if(entry.devices, [](const auto& each) { return each.second.expired(); });
    DeviceRef device = entry.devices[text].lock();
    if (!device)
      entry.devices[text] = device = std::make_shared<DeviceState>(connection, canonical);
    return device;
  }

 private:
  using Entries = std::list<Entry>;

  OpenDevices() {
    entries_.push_back({"cpu", {"cpu"}, host_connection()});
    Pool::trim_neighbours = [](const BackendDevice& device) {
      for (const DeviceRef& other : instance().neighbours_of(device)) other->pool().trim(0);
    };
  }

  ConnectionRef connect(const tbuf_backend& backend, const DeviceUri& uri) {
    // Only the backend can tell which device an adopted one is.
    const std::string spelling = uri.adopted ? "" : uri.for_backend().to_string();
    std::unique_lock lock(static_cast<std::mutex&>(mutex_));
    const auto is_in_the_way = [&](const Entry& entry) {
      return entry.backend == uri.backend && entry.is_in_others_hands();
    };
    for (;; changed_.wait(lock)) {
      if (ConnectionRef known = find(spelling, spelling)) return known;
      if (std::ranges::none_of(entries_, is_in_the_way)) break;
    }
    const auto entry = entries_.insert(entries_.end(), {uri.backend});
    lock.unlock();

    ConnectionRef opened = open_anew(backend, uri, entry);
    const std::string canonical = opened->uri.to_string();
    const std::scoped_lock relock(mutex_);
    changed_.notify_all();
    if (ConnectionRef same = find(canonical, uri.adopted ? canonical : spelling)) return same;
    entry->spellings = {canonical, uri.adopted ? canonical : spelling};
    entry->connection = opened;
    entry->handler = {};
    return opened;
  }

  /// Returns the connection that has the `known` spelling, and remembers the `given` one for it.
  ConnectionRef find(const std::string& known, const std::string& given) {
    for (Entry& entry : entries_) {
      if (std::ranges::count(entry.spellings, known) == 0) continue;
      if (std::ranges::count(entry.spellings, given) == 0) entry.spellings.push_back(given);
      if (ConnectionRef connection = entry.connection.lock()) return connection;
    }
    return nullptr;
  }

  /// Returns the open devices that share addresses, and so memory, with this one.
  std::vector<DeviceRef> neighbours_of(const BackendDevice& device) {
    std::vector<DeviceRef> found;
    {
      const std::scoped_lock lock(mutex_);
      for (const Entry& entry : entries_) {
        for (const auto& [uri, each] : entry.devices) found.emplace_back() = each.lock();
      }
    }
    std::erase_if(found, [&](const DeviceRef& other) {
      return !other || !other->shares_addresses_with(device);
    });
    return found;
  }

  ConnectionRef open_anew(const tbuf_backend& backend, const DeviceUri& uri,
                          Entries::iterator entry) {
    Connection* connection = nullptr;
    try {
      connection = new Connection(backend, uri);
    } catch (...) {
      erase(entry);
      throw;
    }
    if (checks_order(*connection)) race_checker::add_device();
    return {connection, [this, entry](Connection* closing) { close(closing, entry); }};
  }

  void close(Connection* connection, Entries::iterator entry) {
    {
      const std::scoped_lock lock(mutex_);
      entry->handler = std::this_thread::get_id();
    }
    if (checks_order(*connection)) race_checker::remove_device();
    delete connection;
    erase(entry);
  }

  static bool checks_order(const Connection& connection) {
    return (connection.info.flags & TBUF_DEVICE_CHECKS_ORDER) != 0;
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
  if (!uri.selector.empty() || !uri.for_backend().options.empty()) {
    fail(ErrorCode::invalid_argument, "cannot open ", quote(uri.to_string()),
         ": auto takes no selector, and no option but pool");
  }
  for (const std::string& choice : automatic_choices()) {
    DeviceUri candidate = DeviceUri::parse(choice);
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

DeviceRef adopt_device(std::string_view uri, std::uint64_t native_handle) {
  trace::start();
  DeviceUri parsed = DeviceUri::parse(uri);
  if (parsed.backend == "auto") {
    fail(ErrorCode::invalid_argument, "to adopt a device, name its backend in place of auto");
  }
  parsed.adopted = native_handle;
  return OpenDevices::instance().open(parsed);
}

std::optional<std::string> device_from_environment() {
  const char* variable = secure_getenv("TBUF_DEVICE");
  std::string uri = trim(variable != nullptr ? variable : "");
  return uri.empty() ? std::nullopt : std::optional(std::move(uri));
}

}  // namespace tbuf::detail
