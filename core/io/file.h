// Reading files, with failures that name the file and the cause.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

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

/// Bytes that any thread reads at any offset: a file's, or those of a part of one.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  virtual std::uint64_t size() const = 0;
  /// What messages call it, in quotes.
  virtual std::string label() const = 0;
  /// The same bytes in memory if these are slow to read out of order, else null.
  virtual std::shared_ptr<const ByteSource> copy_for_scattered_reads() const { return nullptr; }

  /// Throws if the bytes end inside `what`.
  void require_range(std::uint64_t offset, std::uint64_t count, std::string_view what) const;
  /// Fills `to`, or throws the same.
  void read(std::uint64_t offset, std::span<std::byte> to, std::string_view what) const;
  /// Allocates only once the range is known to be in the file.
  std::string read_text(std::uint64_t offset, std::uint64_t count, std::string_view what) const;
  bool starts_with(std::string_view bytes) const;

  /// A little-endian integer, or an array of them.
  template <class Integer>
  Integer read_integer(std::uint64_t offset, std::string_view what) const {
    Integer value{};
    read(offset, std::as_writable_bytes(std::span(&value, 1)), what);
    return value;
  }

  /// Throws `io`, for contents that are wrong.
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(ErrorCode::io, label(), " ", parts...);
  }

 private:
  virtual void read_within(std::uint64_t offset, std::span<std::byte> to) const = 0;
};

/// A regular file.
class InputFile final : public ByteSource {
 public:
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  std::uint64_t size() const override { return size_; }
  std::string label() const override { return quote(path_.string()); }

 private:
  void read_within(std::uint64_t offset, std::span<std::byte> to) const override;

  std::filesystem::path path_;
  Descriptor descriptor_;
  std::uint64_t size_ = 0;
};

class BytesInMemory final : public ByteSource {
 public:
  BytesInMemory(std::string label, std::string bytes)
      : label_(std::move(label)), bytes_(std::move(bytes)) {}

  std::uint64_t size() const override { return bytes_.size(); }
  std::string label() const override { return label_; }

 private:
  void read_within(std::uint64_t offset, std::span<std::byte> to) const override;

  std::string label_;
  std::string bytes_;
};

/// Serves short reads that lie near each other from one longer read.
class ReadWindow {
 public:
  explicit ReadWindow(const ByteSource& source) : source_(source) {}

  void read(std::uint64_t offset, std::span<std::byte> to);

 private:
  const ByteSource& source_;
  std::uint64_t start_ = 0;
  std::vector<std::byte> held_;
};

/// The whole of a file or pipe, which must hold at most `max_size` bytes.
std::string read_text_file(const std::filesystem::path& path, std::size_t max_size);

}  // namespace tbuf
