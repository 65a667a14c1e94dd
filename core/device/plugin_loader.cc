#include "core/device/plugin_loader.h"

#include <boost/dll/runtime_symbol_info.hpp>
#include <boost/dll/shared_library.hpp>
#include <mutex>
#include <set>
#include <sstream>
#include <vector>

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

// A plugin's threads, and the objects that it made, may outlive any handle.
void keep_loaded(boost::dll::shared_library library) {
  static std::mutex mutex;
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
  const void* result = nullptr;
  try {
    boost::dll::shared_library library(fs::absolute(file), mode::rtld_now | mode::rtld_local);
    result = library.get<const void*()>(entry)();
    keep_loaded(std::move(library));
  } catch (const std::system_error& error) {
    fail(ErrorCode::unavailable, "cannot load ", file.string(), ": ", error.what());
  }
  if (result == nullptr) fail(ErrorCode::unavailable, file.string(), ": ", entry, " gave null");
  return result;
}

}  // namespace tbuf::detail
