#include "core/plugin/device_uri.h"

#include <algorithm>

#include "core/base/failure_context.h"
#include "core/base/text.h"
#include "tbuf/abi/uri.h"

namespace tbuf::detail {
namespace {

constexpr std::size_t max_uri_size = 4096;

template <class... Parts>
[[noreturn]] void refuse(std::string_view uri, const Parts&... parts) {
  fail(ErrorCode::invalid_argument, quote(uri), " is not a device URI: ", parts...,
       ". Write backend[:selector][?key=value&...], such as cpu, cuda:0 or sim?memory=64M");
}

/// Removes and returns what comes before `separator`, or everything.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

}  // namespace

bool is_backend_name(std::string_view name) {
  return !name.empty() &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string_view::npos;
}

DeviceUri DeviceUri::parse(std::string_view text) {
  if (text.size() > max_uri_size) refuse(text, "it is over ", max_uri_size, " bytes long");
  const std::string trimmed = trim(text);
  if (std::ranges::any_of(trimmed,
                          [](unsigned char code) { return code < 0x20 || code == 0x7f; })) {
    refuse(text, "it holds a control character");
  }

  std::string_view query = trimmed;
  std::string_view device = take_until(query, '?');
  DeviceUri uri;
  uri.backend = to_lower(trim(take_until(device, ':')));
  uri.selector = to_lower(trim(device));
  if (!is_backend_name(uri.backend)) refuse(text, "it does not begin with a backend's name");

  while (!query.empty()) {
    std::string_view option = take_until(query, '&');
    const std::string key = to_lower(trim(take_until(option, '=')));
    const std::string value = trim(option);
    if (key.empty()) refuse(text, "an option has no name");
    if (value.empty()) refuse(text, "option ", quote(key), " has no value");
    if (!uri.options.emplace(key, value).second) refuse(text, quote(key), " is given twice");
  }
  return uri;
}

DeviceUri DeviceUri::for_backend() const {
  DeviceUri rest = *this;
  rest.options.erase(pool_option);
  return rest;
}

std::optional<std::uint64_t> DeviceUri::pool_size() const {
  const auto given = options.find(pool_option);
  if (given == options.end()) return std::nullopt;
  return with_context([&] { return plugin::parse_size(given->second, pool_option); },
                      [&] { return "cannot open " + quote(to_string()); });
}

std::string DeviceUri::to_string() const {
  std::string text = selector.empty() ? backend : concat(backend, ':', selector);
  char separator = '?';
  for (const auto& [key, value] : options) {
    text += concat(separator, key, '=', value);
    separator = '&';
  }
  return text;
}

}  // namespace tbuf::detail
