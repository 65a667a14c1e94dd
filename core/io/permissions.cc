#include "core/io/permissions.h"

#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <sstream>

#include "core/io/file.h"

namespace tbuf {
namespace {

constexpr const char* access_list = "system.posix_acl_access";

/// Sets errno if it returns false.
bool copy_attribute(const std::filesystem::path& from, const char* name, int to) {
  std::string value(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(from.c_str(), name, value.data(), value.size());
  return size >= 0 && fsetxattr(to, name, value.data(), size, 0) == 0;
}

void copy_attributes(const std::filesystem::path& from, int to) {
  // A new file takes its folder's default list, which the old one may not have had.
  std::ignore = fremovexattr(to, access_list);
  std::string names(XATTR_LIST_MAX, '\0');
  names.resize(std::max<ssize_t>(listxattr(from.c_str(), names.data(), names.size()), 0));
  std::istringstream list(names);
  for (std::string name; std::getline(list, name, '\0');) {
    if (name.starts_with("system.") && name.find("acl") != std::string::npos) {
      if (!copy_attribute(from, name.c_str(), to)) {
        fail_with_errno("keep the access control list of", from);
      }
    } else if (name.starts_with("user.") || name == "security.selinux") {
      // The others vouch for the old contents, or are the kernel's own.
      copy_attribute(from, name.c_str(), to);
    }
  }
}

}  // namespace

void copy_permissions(const std::filesystem::path& from, const struct stat& status, int to) {
  // Only a member may give a file to a group, and only root may give it to another owner.
  const bool keeps_group = fchown(to, static_cast<uid_t>(-1), status.st_gid) == 0;
  copy_attributes(from, to);
  mode_t mode = status.st_mode & ACCESSPERMS;
  // Another group gets no more than everyone has.
  if (!keeps_group) mode &= ~S_IRWXG | (mode & S_IRWXO) << 3;
  // FAT has neither modes nor owners, so these failures do not stop the save.
  std::ignore = fchmod(to, mode);
  std::ignore = fchown(to, status.st_uid, static_cast<gid_t>(-1));
}

}  // namespace tbuf
