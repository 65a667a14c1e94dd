#include "core/plugin/plugin_loader.h"

#include <link.h>

#include <boost/dll/runtime_symbol_info.hpp>
#include <boost/dll/shared_library.hpp>
#include <fstream>
#include <mutex>
#include <set>
#include <sstream>
#include <vector>

#include "core/base/cancellation.h"
#include "core/base/fork.h"

namespace tbuf::detail {
namespace {

namespace fs = std::filesystem;

// Made absolute as the library loads, since a relative path means nothing after a chdir.
const fs::path& own_plugin_folder() {
  static const fs::path& folder = *new fs::path([] {
    std::error_code ignored;
    return fs::weakly_canonical(boost::dll::this_line_location(ignored), ignored).parent_path();
  }());
  return folder;
}
[[maybe_unused]] const fs::path& resolved_at_load = own_plugin_folder();

std::vector<fs::path> plugin_folders() {
  std::vector<fs::path> folders;
  const char* variable = secure_getenv("TBUF_PLUGIN_PATH");
  std::istringstream entries(variable != nullptr ? variable : "");
  // An empty entry would be the working directory.
  for (std::string entry; std::getline(entries, entry, ':');) {
    if (!entry.empty()) folders.emplace_back(entry);
  }
  if (own_plugin_folder().is_absolute()) folders.push_back(own_plugin_folder() / "tbuf");
  return folders;
}

// The system's loader maps a library unseen, and crashes if its end is missing. Linkers write the
// section headers last, so those show that it is whole. It words the other refusals well itself.
void require_whole_library(const fs::path& file) {
  if (!fs::is_regular_file(file)) {
    if (fs::exists(file)) throw std::runtime_error("it is not a regular file");
    return;
  }
  std::ifstream bytes(file, std::ios::binary);
  const auto read = [&](std::uint64_t offset, auto& header) {
    bytes.seekg(static_cast<std::streamoff>(offset));
    return bytes.read(reinterpret_cast<char*>(&header), sizeof header).good();
  };
  ElfW(Ehdr) library{};
  if (!read(0, library) || std::memcmp(library.e_ident, ELFMAG, SELFMAG) != 0 ||
      library.e_ehsize != sizeof library) {
    return;
  }
  bool is_whole = true;
  ElfW(Phdr) segment{};
  for (std::size_t i = 0; is_whole && i < library.e_phnum; ++i) {
    is_whole = read(library.e_phoff + i * sizeof segment, segment) &&
               segment.p_offset + segment.p_filesz <= fs::file_size(file);
  }
  if (ElfW(Shdr) last{}; is_whole && library.e_shnum > 1) {
    is_whole = read(library.e_shoff + (library.e_shnum - 1) * sizeof last, last) &&
               last.sh_type != SHT_NULL;
  }
  if (!is_whole) throw std::runtime_error("the file is truncated; install it again");
}

// A plugin's threads, and the objects that it made, may outlive any handle.
void keep_loaded(boost::dll::shared_library library) {
  static auto& mutex = *new ForkSafeMutex;
  static auto& loaded = *new std::set<boost::dll::shared_library>;
  const std::scoped_lock lock(mutex);
  loaded.insert(std::move(library));
}

}  // namespace

std::map<std::string, fs::path> find_plugins(std::string_view kind) {
  const std::string prefix = concat("libtbuf_", kind, "_");
  std::map<std::string, fs::path> plugins;
  for (const fs::path& folder : plugin_folders()) {
    std::error_code missing;
    for (const fs::path& file : fs::directory_iterator(folder, missing)) {
      const std::string stem = file.stem();
      if (file.extension() == ".so" && stem.starts_with(prefix)) {
        plugins.emplace(stem.substr(prefix.size()), file);
      }
    }
  }
  return plugins;
}

std::string plugin_search_path() {
  const std::vector<fs::path> folders = plugin_folders();
  return join(std::vector<std::string>(folders.begin(), folders.end()));
}

const void* enter_plugin(const fs::path& file, const char* entry) {
  namespace mode = boost::dll::load_mode;
  const NoCancellation no_cancellation;
  const void* result = nullptr;
  try {
    require_whole_library(file);
    const boost::dll::shared_library library(fs::absolute(file), mode::rtld_now | mode::rtld_local);
    const auto& enter = library.get<const void*()>(entry);
    keep_loaded(library);
    result = enter();
  } catch (const std::exception& error) {
    fail(ErrorCode::unavailable, "cannot load ", file.string(), ": ", error.what());
  }
  if (result == nullptr) fail(ErrorCode::unavailable, file.string(), ": ", entry, " gave null");
  return result;
}

}  // namespace tbuf::detail
