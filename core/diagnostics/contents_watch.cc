#include "core/diagnostics/contents_watch.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <utility>

#include "core/base/cancellation.h"

namespace tbuf::detail {
namespace {

/// As a number of any type, it is far from a plausible one.
constexpr int poison_byte = 0xde;

/// Each step loses nothing, so a change within one word always changes the result. Its lanes keep
/// the multiplier busy, which makes it several times as fast as std::hash.
class Fingerprint {
 public:
  void add(const std::byte* bytes, std::uint64_t size) {
    Lanes lanes = lanes_;
    for (; size >= sizeof lanes; bytes += sizeof lanes, size -= sizeof lanes) mix(lanes, bytes);
    std::array<std::byte, sizeof lanes> rest{};
    std::copy_n(bytes, size, rest.begin());
    mix(lanes, rest.data());
    lanes_ = lanes;
  }

  std::uint64_t value() const {
    std::uint64_t all = 0;
    for (const std::uint64_t lane : lanes_) all = step(all, lane);
    return all;
  }

 private:
  using Lanes = std::array<std::uint64_t, 8>;

  static std::uint64_t step(std::uint64_t state, std::uint64_t word) {
    return std::rotl((state ^ word) * 0x9e3779b97f4a7c15, 29);
  }

  static void mix(Lanes& lanes, const std::byte* block) {
#pragma GCC unroll 8
    for (std::size_t i = 0; i < lanes.size(); ++i) {
      std::uint64_t word = 0;
      std::memcpy(&word, block + i * sizeof word, sizeof word);
      lanes[i] = step(lanes[i], word);
    }
  }

  Lanes lanes_{};
};

bool is_mapped(std::byte* bytes, std::uint64_t size) {
  const std::uint64_t lead = reinterpret_cast<std::uintptr_t>(bytes) % getpagesize();
  const NoCancellation no_cancellation;
  return msync(bytes - lead, lead + size, MS_ASYNC) == 0 || errno != ENOMEM;
}

}  // namespace

ContentsWatch::ContentsWatch(const Span& span)
    : bytes_(span.host()),
      size_(span.size),
      region_(span.region),
      is_destination_(span.writes()),
      is_borrowed_(span.memory->is_borrowed()) {}

template <class Visit>
void ContentsWatch::for_each_run(std::uint64_t limit, Visit visit) const {
  const tbuf_span span{.size = size_, .region = region_.get()};
  plugin::for_each_run(span, [&](std::uint64_t offset) {
    const std::uint64_t size = std::min(limit, plugin::run_size(span));
    if (size > 0) visit(bytes_ + offset, size);
    limit -= size;
  });
}

std::uint64_t ContentsWatch::fingerprint() const {
  Fingerprint all;
  for_each_run(UINT64_MAX, [&](const std::byte* run, std::uint64_t size) { all.add(run, size); });
  return all.value();
}

void ContentsWatch::start() {
  if (is_on_ || is_disturbed_ || fault_ != Fault::none) return;
  if (is_destination_) {
    true_contents_.clear();
    true_contents_.reserve(std::min(size_, most_poisoned));
    for_each_run(most_poisoned, [&](std::byte* run, std::uint64_t size) {
      true_contents_.insert(true_contents_.end(), run, run + size);
      std::memset(run, poison_byte, size);
    });
  } else {
    fingerprint_ = fingerprint();
  }
  is_on_ = true;
}

/// Returns false, and leaves the bytes alone, if any has changed: they may be another's by now.
bool ContentsWatch::lift_poison() {
  bool is_intact = true;
  for_each_run(most_poisoned, [&](const std::byte* run, std::uint64_t size) {
    is_intact =
        is_intact && *run == std::byte{poison_byte} && std::memcmp(run, run + 1, size - 1) == 0;
  });
  const std::byte* next = true_contents_.data();
  for_each_run(is_intact ? most_poisoned : 0, [&](std::byte* run, std::uint64_t size) {
    std::memcpy(run, std::exchange(next, next + size), size);
  });
  return is_intact;
}

void ContentsWatch::stop() {
  if (!std::exchange(is_on_, false)) return;
  if (is_borrowed_ && !is_mapped(bytes_, size_)) {
    fault_ = Fault::unmapped;
  } else if (is_destination_ ? !lift_poison() : fingerprint() != fingerprint_) {
    fault_ = Fault::changed;
  }
}

void ContentsWatch::before_run() {
  if (is_destination_) stop();
}

void ContentsWatch::after_run() {
  has_run_ = true;
  is_disturbed_ ? stop() : start();
}

void ContentsWatch::disturb() {
  is_disturbed_ = true;
  if (is_destination_ || has_run_) stop();
}

void ContentsWatch::finish() {
  if (!std::exchange(is_disturbed_, true)) stop();
  is_on_ = false;
  true_contents_.clear();
  true_contents_.shrink_to_fit();
}

}  // namespace tbuf::detail
