#include "core/types/text.h"

#include <algorithm>

namespace tbuf {

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 200;
  constexpr std::string_view digits = "0123456789abcdef";
  std::string result = "'";
  for (const char letter : text.substr(0, longest)) {
    const auto code = static_cast<unsigned char>(letter);
    if (code < 0x20 || code == 0x7f) {
      result += concat("\\x", digits[code >> 4], digits[code & 15]);
    } else {
      result += letter;
    }
  }
  return result + (text.size() > longest ? "...'" : "'");
}

std::string quote_all(std::span<const std::string> names) {
  constexpr std::size_t most = 40;
  std::string text = names.empty() ? "none" : quote(names.front());
  for (std::size_t index = 1; index < std::min(names.size(), most); ++index) {
    text += ", " + quote(names[index]);
  }
  return names.size() > most ? concat(text, " and ", names.size() - most, " more") : text;
}

std::string trim(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n";
  const std::size_t first = text.find_first_not_of(spaces);
  if (first == std::string_view::npos) return {};
  return std::string(text.substr(first, text.find_last_not_of(spaces) + 1 - first));
}

std::string to_lower(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return result;
}

}  // namespace tbuf
