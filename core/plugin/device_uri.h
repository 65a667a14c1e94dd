#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace tbuf::detail {

/// "backend[:selector][?key=value&...]". Spaces around the parts, and the case of all but the
/// values, are ignored.
struct DeviceUri {
  static DeviceUri parse(std::string_view text);
  std::string to_string() const;

  /// Returns the part that concerns the backend, which is all but the core's own options.
  DeviceUri for_backend() const;
  /// Reads the core's option `pool`.
  std::optional<std::uint64_t> pool_size() const;

  std::string backend;
  std::string selector;
  std::map<std::string, std::string> options;
  std::optional<std::uint64_t> adopted{};  ///< The vendor's device to wrap. It is not in the text.
};

inline constexpr const char* pool_option = "pool";

bool is_backend_name(std::string_view name);

}  // namespace tbuf::detail
