#include "core/io/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>

namespace tbuf {
namespace {

namespace fs = std::filesystem;

constexpr mode_t new_file_mode = 0666;
constexpr const char* own_descriptors = "/proc/self/fd/";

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

AtomicFile::AtomicFile(const fs::path& path) : path_(path) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists ? faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0 : errno != ENOENT) {
    fail_with_errno("write", path);
  }
  direct_ = exists && !S_ISREG(old.st_mode);
  if (direct_) {
    descriptor_.reset(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!descriptor_) fail_with_errno("write", path);
    return;
  }
  target_ = resolve_target(path);
  create_draft();
  if (exists) {
    // Only root may give a file away, and FAT has no modes, so neither failure stops the save.
    std::ignore = fchown(descriptor_.get(), old.st_uid, old.st_gid);
    std::ignore = fchmod(descriptor_.get(), old.st_mode & ACCESSPERMS);
  }
}

void AtomicFile::create_draft() {
  // A file with no name vanishes even if the process is killed. NFS and FAT cannot make one.
  if (access(own_descriptors, X_OK) == 0) {
    descriptor_.reset(
        open(target_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, new_file_mode));
    if (descriptor_) return;
  }
  draft_ = draft_beside(target_);
  descriptor_.reset(open(draft_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, new_file_mode));
  if (!descriptor_) fail_with_errno("write", path_);
}

AtomicFile::~AtomicFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(::write(descriptor_.get(), bytes.data(), bytes.size()));
    if (count < 0) fail_with_errno("write", path_);
    bytes = bytes.subspan(count);
  }
}

void AtomicFile::flush() {
  if (!direct_ && fsync(descriptor_.get()) != 0) fail_with_errno("write", path_);
}

void AtomicFile::commit() {
  if (direct_) return;
  flush();
  if (draft_.empty()) {
    const fs::path draft = draft_beside(target_);
    const std::string unnamed = concat(own_descriptors, descriptor_.get());
    if (linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, draft.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      fail_with_errno("write", path_);
    }
    draft_ = draft;
  }
  if (rename(draft_.c_str(), target_.c_str()) != 0) fail_with_errno("replace", path_);
  draft_.clear();
}

}  // namespace tbuf
