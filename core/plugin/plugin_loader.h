#pragma once

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <map>
#include <string>

#include "core/base/text.h"

namespace tbuf::detail {

/// The files libtbuf_KIND_NAME.so by NAME: from TBUF_PLUGIN_PATH's folders in order, and then from
/// the folder `tbuf` beside this library. The first of a name wins.
std::map<std::string, std::filesystem::path> find_plugins(std::string_view kind);

/// Those folders, for a message.
std::string plugin_search_path();

/// Loads a plugin for good, and returns what its entry function does. Throws `unavailable`.
const void* enter_plugin(const std::filesystem::path& file, const char* entry);

/// A copy of a plugin's table, in which slots that it is too old to know are null.
/// `required_size` is where version 1's required slots end.
template <class Table>
Table adopt_table(const Table& given, std::size_t required_size, std::string_view what) {
  if (given.abi_version != TBUF_ABI_VERSION) {
    fail(ErrorCode::unavailable, what, " was built for plugin ABI ", given.abi_version,
         ", and this library has ABI ", TBUF_ABI_VERSION, "; rebuild it against these headers");
  }
  if (given.struct_size < required_size) {
    fail(ErrorCode::invalid_argument, what, " has a table of ", given.struct_size,
         " bytes, and needs at least ", required_size, "; set its struct_size");
  }
  Table table{};
  std::memcpy(&table, &given, std::min(given.struct_size, sizeof table));
  return table;
}

}  // namespace tbuf::detail
