// What the checks are made of.
#pragma once

#include <tbuf/tbuf.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tbuf/abi/failure.h"

namespace tbuf::conformance {

using Bytes = std::vector<std::uint8_t>;
using Buffer = std::unique_ptr<TensorBuffer>;
using plugin::concat;

/// What a check runs on.
struct Subject {
  Device device;
  MemoryKind kind;
  std::optional<Device> peer{};
  std::chrono::milliseconds patience{};

  /// Returns the same kind of memory on the peer, or skips the check.
  Subject on_peer() const;
  Buffer create(const TensorDesc& desc) const { return TensorBuffer::create(desc, device, kind); }
};

struct Check {
  const char* name;
  std::vector<MemoryKind> kinds;  ///< It runs once for each.
  void (*body)(const Subject&);
};

inline std::vector<MemoryKind> every_kind() {
  return {MemoryKind::host, MemoryKind::shared, MemoryKind::device};
}

std::vector<Check> memory_checks();
std::vector<Check> sync_checks();
std::vector<Check> copy_checks();
std::vector<Check> pitched_checks();
std::vector<Check> stream_checks();
std::vector<Check> order_checks();
std::vector<Check> completion_checks();
std::vector<Check> foreign_checks();

/// These end a check.
struct Failure {
  std::string detail;
};
struct Skip {
  std::string reason;
  bool is_moot = false;  ///< As in Result.
};

void require(bool holds, const std::string& otherwise);
/// Names the first byte that differs.
void require_equal(const Bytes& actual, const Bytes& expected, const std::string& what);

/// Runs what a device need not be able to do, and skips the check if it says that it cannot.
void optional_step(const std::function<void()>& step);

/// Runs `body(stream, words for a report)` without a stream and then with one, which it has to
/// `finish`.
template <class Body>
void blocking_and_queued(const Subject& subject, const Body& body) {
  body(std::nullopt, "");
  body(Stream(subject.device), "queued ");
}

inline void finish(const std::optional<Stream>& stream) {
  if (stream) stream->synchronize();
}

inline void queue_copy(TensorBuffer* from, TensorBuffer* to, const Stream& stream) {
  TensorBuffer::copy_tensor_buffer(from, to, {}, stream);
}

inline bool has_streams(const Device& device) {
  return device.backend_table().open_stream != nullptr;
}

/// Host memory that the device's streams can use without blocking, if it has such memory.
Buffer host_buffer(const Device& device, std::size_t size);

/// One batch item of `size` bytes, so that a sync's range is a plain one.
TensorDesc bytes_desc(std::size_t size, const char* name = "check");

/// Bytes with no short period, which differ for each seed.
Bytes pattern(std::size_t size, std::uint32_t seed);
Bytes slice(const Bytes& bytes, std::size_t offset, std::size_t size);

struct Extent {
  std::size_t offset;
  std::size_t size;
};

/// Odd and even ranges across lines and pages, all within `specimen_size`.
std::span<const Extent> awkward_extents();
inline constexpr std::size_t specimen_size = 9000;

/// The device's side, reached by queued copies, which never sync.
Bytes device_read(TensorBuffer& buffer);
void device_write(TensorBuffer& buffer, std::size_t offset, const Bytes& bytes);

/// The device's side of a `bytes_desc` buffer, reached through nothing but its addresses.
Bytes address_read(TensorBuffer& buffer);
void address_write(TensorBuffer& buffer, std::size_t offset, const Bytes& bytes);

/// The host's side through `data()`, a byte at a time as uncached memory needs. Never syncs.
Bytes raw_read(TensorBuffer& buffer, Extent extent);
void raw_write(TensorBuffer& buffer, std::size_t offset, const Bytes& bytes);

/// A buffer full of a pattern, and what it should hold. The bytes around a change are its guards.
class Specimen {
 public:
  explicit Specimen(const Subject& subject, std::size_t size = specimen_size,
                    std::uint32_t seed = 0);

  TensorBuffer* get() const { return buffer_.get(); }
  TensorBuffer* operator->() const { return get(); }
  TensorBuffer& operator*() const { return *buffer_; }

  const Bytes& expected() const { return expected_; }
  Bytes expected(Extent extent) const { return slice(expected_, extent.offset, extent.size); }
  void expect(std::size_t offset, const Bytes& bytes);
  /// Makes up bytes that differ from those in `extent`, and expects them there.
  Bytes expect_new(Extent extent);

  Buffer view(Extent extent) const { return buffer_->view(bytes_desc(extent.size), extent.offset); }

  /// Compares every byte: on the device's side first, then as the host fetches them.
  void verify(const std::string& after) const;

 private:
  Buffer buffer_;
  Bytes expected_;
  std::uint32_t seed_;
};

std::string describe(const char* call, Extent extent);

}  // namespace tbuf::conformance
