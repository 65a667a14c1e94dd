#pragma once

#include <array>
#include <charconv>
#include <string_view>
#include <utility>

#include "backends/sim/ledger.h"
#include "core/diagnostics/findings.h"
#include "tbuf/abi/error.h"

namespace tbuf::sim {

using detail::OriginRef;

/// Reads as "bytes [60, 70) of 'logits'".
struct Bytes {
  Range range;
  const Label& label;
};

/// A user's text. It is cut short, so that the remedy fits, and cannot steer a terminal.
struct Text {
  std::string_view text;
};

/// The words for a fault in the program. It allocates nothing, so a signal handler can make one.
class Report {
 public:
  template <class... Parts>
  explicit Report(const Parts&... parts) {
    (add(parts), ...);
  }

  /// Adds where another access came from. There is room for two.
  Report& about(OriginRef other) {
    others_[others_[0] ? 1 : 0] = std::move(other);
    return *this;
  }

  // These are the functions of findings.h. Under `keep_going`, `raise` and `trap` return.
  void raise() const { detail::report_finding(finding()); }
  [[noreturn]] void refuse() const { detail::refuse_finding(finding()); }
  void trap(const void* instruction) const { detail::trap_finding(finding(), instruction); }

 private:
  detail::Finding finding() const { return {{letters_.data(), size_}, others_}; }

  void add(std::string_view words) {
    size_ += words.copy(letters_.data() + size_, letters_.size() - size_);
  }

  void add(std::uint64_t number) {
    size_ = std::to_chars(letters_.data() + size_, letters_.end(), number).ptr - letters_.data();
  }

  void add(Text user) {
    for (const char letter : user.text.substr(0, 200)) {
      const bool is_control = static_cast<unsigned char>(letter) < ' ' || letter == '\x7f';
      add(is_control ? "?" : std::string_view(&letter, 1));
    }
  }

  void add(const Bytes& bytes) {
    add("bytes [");
    add(bytes.range.begin + bytes.label.origin);
    add(", ");
    add(bytes.range.end + bytes.label.origin);
    add(") of '");
    add(Text{bytes.label.name});
    add("'");
  }

  std::array<char, sizeof(tbuf_error::message)> letters_{};
  std::size_t size_ = 0;
  std::array<OriginRef, 2> others_;
};

}  // namespace tbuf::sim
