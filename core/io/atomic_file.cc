#include "core/io/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <random>
#include <utility>

#include "core/io/permissions.h"

namespace tbuf {
namespace {

namespace fs = std::filesystem;

constexpr mode_t new_file_mode = 0666;
constexpr mode_t private_mode = 0600;
constexpr const char* own_descriptors = "/proc/self/fd/";

/// A draft with no name holds a descriptor while it waits, and a process has few of those.
constexpr int max_waiting_unnamed = 16;
std::atomic<int> waiting_unnamed = 0;

fs::path draft_beside(const fs::path& target) {
  std::random_device random;
  return target.parent_path() / concat(".tbuf-", random(), "-", random());
}

}  // namespace

fs::path resolve_target(const fs::path& path) {
  try {
    fs::path target = fs::absolute(path);
    // This follows a link with nothing at its end yet, as `canonical` cannot. A loop fails
    // `exists`.
    while (!fs::exists(target) && fs::is_symlink(target)) {
      target = target.parent_path() / fs::read_symlink(target);
    }
    if (fs::is_regular_file(target)) return fs::canonical(target);
    return fs::canonical(target.parent_path()) / target.filename();
  } catch (const fs::filesystem_error& failure) {
    errno = failure.code().value();
    fail_with_errno("write", path);
  }
}

void AtomicFile::require_writable(const fs::path& path) {
  const auto require_access = [&](const fs::path& to, int access) {
    if (faccessat(AT_FDCWD, to.c_str(), access, AT_EACCESS) != 0) fail_with_errno("write", path);
  };
  struct stat old{};
  if (stat(path.c_str(), &old) == 0) {
    errno = EISDIR;
    if (S_ISDIR(old.st_mode)) fail_with_errno("write", path);
    require_access(path, W_OK);
    if (!S_ISREG(old.st_mode)) return;
  } else if (errno != ENOENT) {
    fail_with_errno("write", path);
  }
  require_access(resolve_target(path).parent_path(), W_OK | X_OK);
}

AtomicFile::AtomicFile(const fs::path& path) : path_(path) {
  require_writable(path);
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  direct_ = exists && !S_ISREG(old.st_mode);
  if (direct_) {
    draft_.descriptor.reset(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!draft_.descriptor) fail_with_errno("write", path);
    return;
  }
  target_ = resolve_target(path);
  create_draft(exists ? private_mode : new_file_mode);
  if (exists) copy_permissions(path, old, draft_.descriptor.get());
}

AtomicFile::Draft::~Draft() {
  if (!name.empty()) unlink(name.c_str());
  if (waits_unnamed) --waiting_unnamed;
}

void AtomicFile::create_draft(mode_t mode) {
  // A file with no name vanishes even if the process is killed. NFS and FAT cannot make one.
  if (access(own_descriptors, X_OK) == 0) {
    draft_.descriptor.reset(
        open(target_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
    if (draft_.descriptor) return;
  }
  const fs::path name = draft_beside(target_);
  draft_.descriptor.reset(open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode));
  if (!draft_.descriptor) fail_with_errno("write", path_);
  draft_.name = name;
}

void AtomicFile::name_draft() {
  if (!draft_.name.empty()) return;
  const fs::path name = draft_beside(target_);
  const std::string unnamed = concat(own_descriptors, draft_.descriptor.get());
  if (linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    fail_with_errno("write", path_);
  }
  draft_.name = name;
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(::write(draft_.descriptor.get(), bytes.data(), bytes.size()));
    if (count < 0) fail_with_errno("write", path_);
    bytes = bytes.subspan(count);
  }
}

std::int64_t AtomicFile::seek(std::int64_t offset, int whence) {
  const off_t reached = lseek(draft_.descriptor.get(), offset, whence);
  if (reached < 0) fail_with_errno("seek in", path_);
  return reached;
}

void AtomicFile::finish() {
  if (std::exchange(finished_, true)) return;
  if (!direct_) {
    if (fsync(draft_.descriptor.get()) != 0) fail_with_errno("write", path_);
    if (draft_.name.empty() && waiting_unnamed < max_waiting_unnamed) {
      ++waiting_unnamed;
      draft_.waits_unnamed = true;
      return;
    }
    name_draft();
  }
  draft_.descriptor.reset(-1);
}

void AtomicFile::commit() {
  finish();
  if (direct_) return;
  name_draft();
  if (rename(draft_.name.c_str(), target_.c_str()) != 0) fail_with_errno("replace", path_);
  draft_.name.clear();
}

}  // namespace tbuf
