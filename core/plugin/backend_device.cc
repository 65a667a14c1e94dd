#include "core/plugin/backend_device.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "core/base/failure_context.h"
#include "tbuf/abi/uri.h"

namespace tbuf::detail {
namespace {

constexpr const char* pool_option = "pool";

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

BackendDevice::BackendDevice(const tbuf_backend& backend, DeviceUri uri)
    : backend_(backend),
      info_{.struct_size = sizeof info_,
            .selector = "",
            .description = "",
            .address_space = TBUF_SPACE_PRIVATE,
            .sync_granularity = 1},
      backend_name_(backend.name) {
  const std::string context = "cannot open " + quote(uri.to_string());
  const std::vector<std::string_view> known = options_of(backend);
  std::optional<std::uint64_t> pool_limit;
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : uri.options) {
    if (std::ranges::find(known, key) == known.end()) {
      fail(ErrorCode::invalid_argument, context, ": there is no option ", quote(key), "; ",
           backend.name, " takes ", join(known));
    }
    if (key == pool_option) {
      const std::string_view size = value;
      pool_limit = with_context([&] { return plugin::parse_size(size, pool_option); },
                                [&] { return std::string_view(context); });
    } else {
      keys.push_back(key.c_str());
      values.push_back(value.c_str());
    }
  }

  const std::string selector = uri.selector;
  const tbuf_uri parsed{sizeof parsed, selector.c_str(), keys.size(), keys.data(), values.data()};
  info_.selector = parsed.selector;
  const NoCancellation no_cancellation;
  tbuf_error error{};
  void* handle = nullptr;
  const tbuf_status status = backend.open(&parsed, &info_, &handle, &error);
  if (status != TBUF_OK) throw_status(status, error, context);
  handle_.reset(handle, [close = backend.close](void* device) {
    const NoCancellation no_cancellation;
    close(device);
  });

  uri.selector = std::exchange(info_.selector, nullptr);
  uri_ = uri.to_string();
  description_ = info_.description;
  if (info_.domain == nullptr) info_.domain = this;
  // A sanitizer finds a use after free only if memory is never handed out again.
  info_.pool_size = checks_order() ? 0 : pool_limit.value_or(info_.pool_size);
}

void BackendDevice::count_staged(std::uint64_t bytes) {
  counters.bytes_staged.add(bytes);
  staged_by_this_thread += bytes;
}

std::uint64_t BackendDevice::bytes_staged_by_this_thread() { return staged_by_this_thread; }

void BackendDevice::raise(tbuf_status status, tbuf_error& error, const char* tensor) {
  if (status == TBUF_DEVICE_LOST) lost_ = true;
  // A hazard's report already names its buffers.
  const bool named = tensor != nullptr && status != TBUF_HAZARD;
  throw_status(status, error, named ? concat("tensor ", quote(tensor), " on ", uri_) : uri_);
}

}  // namespace tbuf::detail
