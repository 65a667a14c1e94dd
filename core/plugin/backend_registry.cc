#include "core/plugin/backend_registry.h"

#include <mutex>
#include <set>

#include "core/diagnostics/trace.h"
#include "core/memory/device_state.h"
#include "core/plugin/plugin_loader.h"

namespace tbuf::detail {
namespace {

tbuf_backend checked_table(const tbuf_backend& given, const std::string& origin) {
  const tbuf_backend table = adopt_table(given, offsetof(tbuf_backend, import_memory), origin);
  const auto require = [&](bool holds, const char* what) {
    if (!holds) fail(ErrorCode::invalid_argument, origin, " must have ", what);
  };
  const auto count_set = [](auto... slots) { return ((slots != nullptr ? 1 : 0) + ...); };
  require(table.name != nullptr && is_backend_name(table.name) &&
              table.name != std::string_view("auto"),
          "a name of lower-case letters, digits and '_', other than auto");
  require(count_set(table.list_devices, table.open, table.close, table.allocate, table.release,
                    table.sync, table.read, table.write) == 8,
          "list_devices, open, close, allocate, release, sync, read and write");
  require(count_set(table.open_stream, table.close_stream, table.synchronize_stream,
                    table.record_event, table.wait_event, table.query_event, table.release_event) %
                  7 ==
              0,
          "all seven calls for streams and events, or none");
  require(count_set(table.begin_use, table.end_use) != 1, "both begin_use and end_use, or neither");
  return table;
}

std::vector<DeviceInfo> devices_of(const tbuf_backend& backend) {
  struct Listing {
    std::string backend;
    std::vector<DeviceInfo> devices;
  } listing{backend.name, {}};
  const auto sink = [](void* list, const tbuf_device_entry* entry) {
    const auto text = [](const char* given) { return given != nullptr ? given : ""; };
    auto& [name, devices] = *static_cast<Listing*>(list);
    devices.push_back({DeviceUri{name, text(entry->selector), {}}.to_string(), name,
                       text(entry->description), entry->reason == nullptr, text(entry->reason)});
  };
  tbuf_error error{};
  if (backend.list_devices(sink, &listing, &error) != TBUF_OK) {
    error.message[sizeof error.message - 1] = '\0';
    fail(ErrorCode::unavailable, error.message);
  }
  if (listing.devices.empty()) throw Error(ErrorCode::unavailable, "it found no device");
  return std::move(listing.devices);
}

class Registry {
 public:
  // Never destroyed, so that static buffers may outlive main.
  static Registry& instance() {
    static Registry& registry = *new Registry;
    return registry;
  }

  void add(const tbuf_backend& given) {
    const tbuf_backend table = checked_table(given, "the backend");
    const std::scoped_lock lock(mutex_);
    if (!backends_.emplace(table.name, table).second) {
      fail(ErrorCode::invalid_argument, "there is already a backend named ", quote(table.name));
    }
  }

  std::vector<DeviceInfo> list() {
    const std::scoped_lock lock(mutex_);
    std::vector<DeviceInfo> all;
    for (const std::string& name : names()) {
      try {
        std::ranges::move(devices_of(backend(name)), std::back_inserter(all));
      } catch (const Error& error) {
        all.push_back({.uri = name, .backend = name, .reason = error.what()});
      }
    }
    return all;
  }

  DeviceRef open(const DeviceUri& uri) {
    const std::scoped_lock lock(mutex_);
    if (uri.backend == "auto") return open_automatically(uri);
    try {
      return open_named(uri);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unavailable) throw;
      std::vector<std::string> usable;
      for (const DeviceInfo& device : list()) {
        if (device.available) usable.push_back(device.uri);
      }
      fail(error.code(), error.what(), " (usable devices: ", join(usable), ")");
    }
  }

 private:
  Registry() {
    for (const tbuf_backend* table : built_in_backends()) add(*table);
  }

  std::set<std::string> names() const {
    std::set<std::string> all;
    for (const auto& [name, table] : backends_) all.insert(name);
    for (const auto& [name, file] : find_plugins("backend")) all.insert(name);
    return all;
  }

  const tbuf_backend& backend(const std::string& name) {
    if (const auto known = backends_.find(name); known != backends_.end()) return known->second;
    const auto plugins = find_plugins("backend");
    const auto plugin = plugins.find(name);
    if (plugin == plugins.end()) {
      fail(ErrorCode::unavailable, "there is no backend ", quote(name), ": libtbuf_backend_", name,
           ".so is not in ", plugin_search_path(), ", and TBUF_PLUGIN_PATH can name other folders");
    }
    const std::string file = plugin->second;
    const auto& given = *static_cast<const tbuf_backend*>(enter_plugin(file, "tbuf_backend_entry"));
    try {
      const tbuf_backend table = checked_table(given, file);
      if (name == table.name) return backends_.emplace(name, table).first->second;
    } catch (const Error& error) {
      throw Error(ErrorCode::unavailable, error.what());
    }
    fail(ErrorCode::unavailable, file, " holds the backend ", quote(given.name),
         "; name the file libtbuf_backend_", given.name, ".so");
  }

  DeviceRef open_named(const DeviceUri& uri) {
    const std::string spelling = uri.to_string();
    std::erase_if(open_, [](const auto& entry) { return entry.second.expired(); });
    if (DeviceRef device = open_[spelling].lock()) return device;
    auto device = std::make_shared<DeviceState>(backend(uri.backend), uri);
    if (DeviceRef same = open_[device->uri()].lock()) device = std::move(same);
    open_[spelling] = open_[device->uri()] = device;
    return device;
  }

  DeviceRef open_automatically(const DeviceUri& uri) {
    if (!uri.selector.empty() || uri.options.size() != uri.options.count("pool")) {
      fail(ErrorCode::invalid_argument, "cannot open ", quote(uri.to_string()),
           ": auto takes no selector, and no option but pool");
    }
    for (const DeviceInfo& device : accelerators()) {
      DeviceUri candidate = DeviceUri::parse(device.uri);
      candidate.options.insert(uri.options.begin(), uri.options.end());
      try {
        return open_named(candidate);
      } catch (const Error& error) {
        if (error.code() == ErrorCode::invalid_argument) throw;
      }
    }
    return open_named({"cpu", "", uri.options});
  }

  std::vector<DeviceInfo> accelerators() {
    std::vector<DeviceInfo> found = list();
    std::erase_if(found, [&](const DeviceInfo& device) {
      return !device.available || (backend(device.backend).flags & TBUF_BACKEND_AUTO) == 0;
    });
    return found;
  }

  std::recursive_mutex mutex_;  // A backend's own `open` may open another device.
  std::map<std::string, tbuf_backend> backends_;
  std::map<std::string, std::weak_ptr<DeviceState>> open_;  // By each spelling seen.
};

}  // namespace

DeviceRef open_device(std::string_view uri) {
  trace::start();
  return Registry::instance().open(DeviceUri::parse(uri));
}

const DeviceRef& host_device() {
  static const DeviceRef& owner = *new DeviceRef(open_device("cpu"));
  static const DeviceRef& uncounted = *new DeviceRef(DeviceRef(), owner.get());
  return uncounted;
}

std::optional<std::string> device_from_environment() {
  const char* variable = secure_getenv("TBUF_DEVICE");
  std::string uri = trim(variable != nullptr ? variable : "");
  return uri.empty() ? std::nullopt : std::optional(std::move(uri));
}

}  // namespace tbuf::detail

namespace tbuf {

std::vector<DeviceInfo> devices() { return detail::Registry::instance().list(); }
void register_backend(const tbuf_backend& table) { detail::Registry::instance().add(table); }

}  // namespace tbuf
