// What the subcommands print.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "core/base/text.h"

namespace tbuf::command {

using Json = nlohmann::ordered_json;
using Table = std::vector<std::vector<std::string>>;

/// In aligned columns, and printable.
void print_table(const Table& rows);
void print_json(const Json& document);

}  // namespace tbuf::command
