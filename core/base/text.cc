#include "core/base/text.h"

#include <algorithm>
#include <boost/locale/utf.hpp>

namespace tbuf {
namespace {

namespace utf = boost::locale::utf;

/// Controls, marks that reorder or break a line, and blanks that pass for a space or for nothing.
bool is_hidden(utf::code_point code) {
  const auto within = [code](utf::code_point first, utf::code_point last) {
    return code >= first && code <= last;
  };
  return code < 0x20 || within(0x7f, 0xa0) || code == 0x200b || within(0x200e, 0x200f) ||
         within(0x2028, 0x202f) || within(0x2066, 0x2069) || code == 0xfeff;
}

std::string escape(std::string_view prefix, std::size_t width, std::uint32_t code) {
  const std::string digits = concat(Hex{code}).substr(2);
  return concat(prefix, std::string(width - digits.size(), '0'), digits);
}

}  // namespace

std::string printable(std::string_view text) {
  const auto is_plain = [](char letter) { return letter >= ' ' && letter <= '~'; };
  if (std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string result;
  while (!text.empty()) {
    auto next = text.begin();
    const utf::code_point code = utf::utf_traits<char>::decode(next, text.end());
    if (code == utf::illegal || code == utf::incomplete) {
      result += escape("\\x", 2, static_cast<unsigned char>(text.front()));
      next = text.begin() + 1;
    } else if (is_hidden(code)) {
      result += code < 0x80 ? escape("\\x", 2, code) : escape("\\u", 4, code);
    } else {
      result.append(text.begin(), next);
    }
    text = {next, text.end()};
  }
  return result;
}

std::string quote(std::string_view text) {
  constexpr std::size_t half = 100;
  if (text.size() <= 2 * half) return concat("'", printable(text), "'");
  // A path's end names the file.
  return concat("'", printable(text.substr(0, half)), "...",
                printable(text.substr(text.size() - half)), "'");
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
