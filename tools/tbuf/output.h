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
/// Throws if what was printed could not be written.
void flush_output();
/// For a command that has succeeded, with a result that is unlikely to be the one wanted.
void print_warning(std::string_view message);

}  // namespace tbuf::command
