#include "backends/phys/system.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tbuf/abi/uri.h"

namespace tbuf::phys {
namespace {

std::string explain_open(const std::string& path, int error, std::string_view if_missing) {
  std::string cause = concat("cannot open ", path, ": ", describe(error));
  switch (error) {
    case ENOENT:
    case ENODEV:
    case ENXIO:
      return concat(cause, "; ", if_missing);
    case EACCES:
      return cause + "; run as root, or give this user access to it with a udev rule";
    case EPERM:
      return cause +
             "; run as root with CAP_SYS_RAWIO, on a kernel that is not locked down (Secure Boot "
             "locks it), and pass the device into any container";
    case EROFS:
      return cause + "; mount it writable";
    case EMFILE:
      return cause + "; raise `ulimit -n`";
    default:
      return cause;
  }
}

}  // namespace

std::string system_path(std::string_view path) {
  const char* const root = secure_getenv("TBUF_PHYS_ROOT");
  return concat(root != nullptr ? root : "", path);
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::vector<std::string> names_in(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(folder, missing)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::optional<std::string> read_text(const std::string& path) {
  std::string text;
  if (!std::getline(std::ifstream(path), text, '\0')) return std::nullopt;
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

std::uint64_t read_number(const std::string& path) {
  const std::optional<std::string> text = read_text(path);
  if (!text) fail(ErrorCode::unavailable, "cannot read ", path, "; check that its driver is bound");
  return plugin::parse_size(*text, path);
}

std::string why_unreachable(const std::string& path, int flags, std::string_view if_missing) {
  const int mode = (flags != O_WRONLY ? R_OK : 0) | (flags != O_RDONLY ? W_OK : 0);
  if (faccessat(AT_FDCWD, path.c_str(), mode, AT_EACCESS) == 0) return {};
  return explain_open(path, errno, if_missing);
}

Descriptor open_file(const std::string& path, int flags, std::string_view if_missing) {
  Descriptor file(open(path.c_str(), flags | O_CLOEXEC));
  if (!file) fail(ErrorCode::unavailable, explain_open(path, errno, if_missing));
  return file;
}

void require_plain_name(std::string_view name) {
  if (name.empty() || name.starts_with('.') || name.find('/') != std::string_view::npos) {
    fail(ErrorCode::invalid_argument, "'", name,
         "' is not a device's name; give it with no folder");
  }
}

}  // namespace tbuf::phys
