#include "tools/tbuf/conformance/conformance.h"

#include <algorithm>

#include "tools/tbuf/conformance/check.h"

namespace tbuf::conformance {
namespace {

const char* name_of(MemoryKind kind) {
  return kind == MemoryKind::host ? "host" : kind == MemoryKind::shared ? "shared" : "device";
}

/// Opens another device that the backend lists, with the same options. Only a backend that has
/// streams is given another device's events, so no other's hardware is touched unasked.
std::optional<Device> find_peer(const Device& device) {
  if (!has_streams(device)) return std::nullopt;
  std::vector<std::string> selectors;
  const auto note = [](void* list, const tbuf_device_entry* entry) {
    if (entry->reason != nullptr) return;
    static_cast<decltype(selectors)*>(list)->emplace_back(entry->selector ? entry->selector : "");
  };
  tbuf_error ignored;
  device.backend_table().list_devices(note, &selectors, &ignored);
  const std::string& uri = device.uri();
  const std::string options = uri.substr(std::min(uri.find('?'), uri.size()));
  for (const std::string& selector : selectors) {
    std::optional<Device> peer;
    plugin::guard(&ignored,
                  [&] { peer = Device::open(concat(device.backend(), ":", selector, options)); });
    if (peer && *peer != device) return peer;
  }
  return std::nullopt;
}

Result run_one(const std::string& name, const Check& check, const Subject& subject) {
  try {
    check.body(subject);
    return {name, Outcome::passed, ""};
  } catch (const Skip& skip) {
    return {name, Outcome::skipped, skip.reason, skip.is_moot};
  } catch (const Failure& failure) {
    return {name, Outcome::failed, failure.detail};
  } catch (const std::exception& error) {
    return {name, Outcome::failed, error.what()};
  }
}

}  // namespace

std::vector<Result> run(const Device& device, const std::function<void(const Result&)>& on_result,
                        const Options& options) {
  const std::optional<Device> peer = options.peer ? options.peer : find_peer(device);
  std::vector<Result> results;
  for (const auto group : {memory_checks, sync_checks, copy_checks, pitched_checks, stream_checks,
                           order_checks, completion_checks, foreign_checks}) {
    for (const Check& check : group()) {
      for (const MemoryKind kind : check.kinds) {
        const std::string name = concat(name_of(kind), ": ", check.name);
        if (name.find(options.only) == std::string::npos) continue;
        if (options.on_start) options.on_start(name);
        results.push_back(run_one(name, check, {device, kind, peer, options.patience}));
        if (on_result) on_result(results.back());
      }
    }
  }
  return results;
}

}  // namespace tbuf::conformance
