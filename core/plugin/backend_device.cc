#include "core/plugin/backend_device.h"

#include <algorithm>
#include <vector>

#include "core/base/text.h"

namespace tbuf::detail {
namespace {

thread_local std::uint64_t staged_by_this_thread = 0;

std::vector<std::string_view> options_of(const tbuf_backend& backend) {
  std::vector<std::string_view> keys;
  for (const char* const* key = backend.options; key != nullptr && *key != nullptr; ++key) {
    keys.emplace_back(*key);
  }
  keys.emplace_back(pool_option);
  return keys;
}

}  // namespace

void throw_status(tbuf_status status, tbuf_error& error, const std::string& context) {
  error.message[sizeof error.message - 1] = '\0';
  const bool known = status >= TBUF_INVALID_ARGUMENT && status <= TBUF_HAZARD;
  std::string cause = error.message;
  if (cause.empty()) {
    cause = status == TBUF_DEVICE_LOST ? "the device was lost" : concat("status ", status);
  }
  fail(known ? static_cast<ErrorCode>(status) : ErrorCode::device, context, ": ", cause);
}

Connection::Connection(const tbuf_backend& table, const DeviceUri& given)
    : backend(table),
      info{.struct_size = sizeof info,
           .selector = "",
           .description = "",
           .address_space = TBUF_SPACE_PRIVATE,
           .sync_granularity = 1},
      uri(given.for_backend()) {
  const std::string context = "cannot open " + quote(given.to_string());
  if (uri.adopted && (backend.flags & TBUF_BACKEND_ADOPTS) == 0) {
    fail(ErrorCode::unsupported, context, ": ", backend.name, " cannot adopt a device");
  }
  const std::vector<std::string_view> known = options_of(backend);
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : uri.options) {
    if (std::ranges::find(known, key) == known.end()) {
      fail(ErrorCode::invalid_argument, context, ": there is no option ", quote(key), "; ",
           backend.name, " takes ", join(known));
    }
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }

  const tbuf_uri parsed{sizeof parsed, given.selector.c_str(),
                        keys.size(),   keys.data(),
                        values.data(), uri.adopted ? &*uri.adopted : nullptr};
  info.selector = parsed.selector;
  const NoCancellation no_cancellation;
  tbuf_error error{};
  void* opened = nullptr;
  const tbuf_status status = backend.open(&parsed, &info, &opened, &error);
  if (status != TBUF_OK) throw_status(status, error, context);
  handle.reset(opened, [close = backend.close](void* device) {
    const NoCancellation no_cancellation;
    close(device);
  });

  uri.selector = std::exchange(info.selector, nullptr);
  description = info.description;
  if (info.domain == nullptr) info.domain = this;
}

BackendDevice::BackendDevice(std::shared_ptr<Connection> connection, const DeviceUri& uri)
    : connection_(std::move(connection)),
      backend_(connection_->backend),
      info_(connection_->info),
      uri_(uri.to_string()),
      backend_name_(backend_.name),
      has_requested_pool_(uri.options.contains(pool_option)) {
  // A sanitizer finds a use after free only if memory is never handed out again.
  info_.pool_size = checks_order() ? 0 : uri.pool_size().value_or(info_.pool_size);
}

void BackendDevice::complete_record(tbuf_memory& record) const {
  if (record.kind == TBUF_MEMORY_HOST) return;
  if (!has_addresses() && record.address == 0) record.flags |= TBUF_MEMORY_NO_ADDRESS;
  if ((record.flags & TBUF_MEMORY_NO_ADDRESS) != 0 && record.identity.object == 0) {
    record.identity = {reinterpret_cast<std::uintptr_t>(info_.domain), record.native,
                       record.native_offset};
  }
}

void BackendDevice::count_staged(std::uint64_t bytes) {
  counters.bytes_staged.add(bytes);
  staged_by_this_thread += bytes;
}

std::uint64_t BackendDevice::bytes_staged_by_this_thread() { return staged_by_this_thread; }

void BackendDevice::raise(tbuf_status status, tbuf_error& error, const char* tensor) {
  if (status == TBUF_DEVICE_LOST) connection_->is_lost = true;
  // A hazard's report already names its buffers.
  const bool named = tensor != nullptr && status != TBUF_HAZARD;
  throw_status(status, error, named ? concat("tensor ", quote(tensor), " on ", uri_) : uri_);
}

}  // namespace tbuf::detail
