#pragma once

#include <array>
#include <charconv>
#include <string>
#include <string_view>

#include "backends/sim/ledger.h"
#include "tbuf/abi/error.h"

namespace tbuf::sim {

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

  std::string_view text() const { return {letters_.data(), size_}; }

  [[noreturn]] void raise() const { throw Error(ErrorCode::hazard, std::string(text())); }

 private:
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
};

}  // namespace tbuf::sim
