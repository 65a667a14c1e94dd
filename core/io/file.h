// Reading files, with failures that name the file and the cause.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "core/base/text.h"

namespace tbuf {

/// Throws `io`: "cannot ACTION 'PATH': " and errno's text.
[[noreturn]] void fail_with_errno(std::string_view action, const std::filesystem::path& path);

/// Owns a file descriptor, or holds -1.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { reset(-1); }

  void reset(int number);
  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

/// A regular file, read at any offset by any thread.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  std::uint64_t size() const { return size_; }

  /// Fills `to`, or throws that the file ends inside `what`.
  void read(std::uint64_t offset, std::span<std::byte> to, std::string_view what) const;
  /// Allocates only once the range is known to be in the file.
  std::string read_text(std::uint64_t offset, std::uint64_t size, std::string_view what) const;

  /// A little-endian integer.
  template <class Integer>
  Integer read_integer(std::uint64_t offset, std::string_view what) const {
    Integer value{};
    read(offset, std::as_writable_bytes(std::span(&value, 1)), what);
    return value;
  }

  /// Throws `io`, for contents that are wrong.
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(ErrorCode::io, quote(path_.string()), " ", parts...);
  }

 private:
  void require_range(std::uint64_t offset, std::uint64_t size, std::string_view what) const;

  std::filesystem::path path_;
  Descriptor descriptor_;
  std::uint64_t size_ = 0;
};

/// The whole of a file or pipe, which must hold at most `max_size` bytes.
std::string read_text_file(const std::filesystem::path& path, std::size_t max_size);

}  // namespace tbuf
