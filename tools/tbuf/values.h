// The values of flags, as people type them.
#pragma once

#include <charconv>
#include <cmath>
#include <string_view>
#include <vector>

#include "tools/tbuf/commands.h"
#include "tools/tbuf/output.h"

namespace tbuf::command {

/// Decimal, whatever the locale. CLI11 would read 010 as eight.
template <class Number>
Number parse_number(std::string_view text) {
  const std::string trimmed = trim(text);
  std::string_view digits = trimmed;
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  Number value{};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error == std::errc::result_out_of_range || !std::isfinite(value)) {
    throw UsageError(concat(quote(text), " is out of range"));
  }
  if (error != std::errc() || end != digits.end()) {
    throw UsageError(
        concat(quote(text), " is not a ", std::is_integral_v<Number> ? "whole " : "", "number"));
  }
  return value;
}

/// "1,2,3", or a list pasted from Python: "[1, 2, 3]", "(3,)", "()".
template <class Number>
std::vector<Number> parse_list(std::string_view text, std::string_view separators = ",") {
  std::vector<Number> values;
  constexpr std::string_view around = " \t\r\n[]()";
  text.remove_prefix(std::min(text.find_first_not_of(around), text.size()));
  for (text = text.substr(0, text.find_last_not_of(around) + 1); !text.empty();) {
    const std::size_t end = std::min(text.find_first_of(separators), text.size());
    values.push_back(parse_number<Number>(text.substr(0, end)));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return values;
}

/// The same, with at least one value.
template <class Number>
std::vector<Number> parse_values(std::string_view text) {
  std::vector<Number> values = parse_list<Number>(text);
  if (values.empty()) throw UsageError("a number is needed, or several with commas between them");
  return values;
}

}  // namespace tbuf::command
