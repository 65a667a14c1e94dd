// Text for messages, and for names as people type them.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tbuf/abi/failure.h"

namespace tbuf {

using plugin::concat;
using plugin::Hex;

/// "a, b, c", of strings or numbers.
template <class Range>
std::string join(const Range& parts, std::string_view separator = ", ") {
  std::string text;
  std::string_view before;
  for (const auto& part : parts) {
    text += concat(before, part);
    before = separator;
  }
  return text;
}

/// "[1, 3, 224]"
template <class Range>
std::string bracketed(const Range& numbers) {
  return "[" + join(numbers) + "]";
}

/// UTF-8 that cannot steer a terminal: controls, hidden characters and stray bytes are escaped.
std::string printable(std::string_view text);
/// A user's text in single quotes: printable, and without its middle if it is very long.
std::string quote(std::string_view text);
/// "'a', 'b', 'c'", cut if there are very many, or "none".
std::string quote_all(std::span<const std::string> names);

/// The core's `plugin::fail`. Its message is printable, whatever a path or a plugin put into it. It
/// is an object, or a `Hex` among the parts would bring in the other one too.
struct Fail {
  template <class... Parts>
  [[noreturn, gnu::cold, gnu::noinline]] void operator()(ErrorCode code,
                                                         const Parts&... parts) const {
    throw Error(code, printable(concat(parts...)));
  }
};
inline constexpr Fail fail;

std::string trim(std::string_view text);
std::string to_lower(std::string_view text);

}  // namespace tbuf
