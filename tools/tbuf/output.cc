#include "tools/tbuf/output.h"

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

namespace tbuf::command {

void print_table(const Table& rows) {
  // One very long name must not widen every row.
  constexpr std::size_t widest = 60;
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column + 1 < row.size(); ++column) {
      widths[column] = std::clamp(printable(row[column]).size(), widths[column], widest);
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      std::string cell = printable(row[column]);
      cell.resize(std::max(cell.size(), widths[column]) + 2, ' ');
      line += cell;
    }
    std::cout << line.erase(line.find_last_not_of(' ') + 1) << '\n';
  }
}

void print_json(const Json& document) {
  std::cout << document.dump(2, ' ', true, Json::error_handler_t::replace) << '\n';
}

void flush_output() {
  if (!std::cout.flush()) fail(ErrorCode::io, "cannot write to standard output");
}

void print_warning(std::string_view message) {
  std::cerr << "tbuf: warning: " << printable(message) << '\n';
}

}  // namespace tbuf::command
