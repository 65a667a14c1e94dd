#pragma once

#include <cstdint>
#include <cstdlib>
#include <ranges>
#include <string>

namespace tbuf::model {

/// The seeds of the programs to try. TBUF_MODEL_PROGRAMS replaces the usual count, and
/// TBUF_MODEL_SEED gives the first seed.
inline auto seeds(std::uint32_t usual_count) {
  const auto number = [](const char* variable, std::uint32_t usual) -> std::uint32_t {
    const char* const text = std::getenv(variable);
    return text != nullptr ? std::stoul(text) : usual;
  };
  const std::uint32_t first = number("TBUF_MODEL_SEED", 0);
  return std::views::iota(first, first + number("TBUF_MODEL_PROGRAMS", usual_count));
}

}  // namespace tbuf::model
