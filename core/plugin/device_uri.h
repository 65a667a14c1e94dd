#pragma once

#include <map>
#include <string>
#include <string_view>

namespace tbuf::detail {

/// "backend[:selector][?key=value&...]". Spaces around the parts, and the case of all but the
/// values, are ignored.
struct DeviceUri {
  static DeviceUri parse(std::string_view text);
  std::string to_string() const;

  std::string backend;
  std::string selector;
  std::map<std::string, std::string> options;
};

bool is_backend_name(std::string_view name);

}  // namespace tbuf::detail
