#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>

namespace tbuf::detail {

/// The calls that led to some point, as addresses. Only a report turns them into names.
class CallStack {
 public:
  /// Allocates nothing, so a signal handler may call it, with the instruction that it interrupted.
  static CallStack here(const void* interrupted = nullptr) noexcept;

  /// The innermost comes first. Each address lies within its instruction.
  std::span<const void* const> addresses() const { return {addresses_.data(), size_}; }

 private:
  std::array<const void*, 32> addresses_{};
  std::size_t size_ = 0;
};

/// Returns "main.cc:12 in main", as far as the program's symbols tell. The result is empty for code
/// of this library and of the C and C++ runtimes. The first call reads the debug information.
/// It is for one thread at a time.
std::string describe_code(const void* address);

}  // namespace tbuf::detail
