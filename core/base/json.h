#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <string_view>

#include "core/base/text.h"

namespace tbuf {

/// Its objects are sorted by key. `ordered_json` takes quadratic time in the number of keys.
using Json = nlohmann::json;

inline constexpr std::size_t max_json_depth = 32;

/// Throws `invalid_argument`, naming `what`, the line and the cause, for bad syntax, a repeated
/// key, deep nesting or over `max_values` values. No document is built until those are ruled out.
Json parse_json(std::string_view text, std::string_view what, std::size_t max_values = SIZE_MAX);

}  // namespace tbuf
