#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "tbuf/abi/base.h"

namespace tbuf {

namespace detail {

enum class Intent { read, write, modify };

/// The part of an Access that does not depend on its element type.
class TBUF_API Scope {
 public:
  struct State;

  TBUF_LOCAL explicit Scope(std::unique_ptr<State> state);
  Scope(Scope&& other) noexcept;
  Scope& operator=(Scope&& other) noexcept;
  ~Scope();

  std::span<std::byte> bytes() const { return bytes_; }
  void commit();

 private:
  std::unique_ptr<State> state_;
  std::span<std::byte> bytes_;
};

}  // namespace detail

/// A buffer's elements on the host, dense and in order, for as long as this lives. What was
/// written reaches the device when it ends. It keeps owned memory alive. For one thread at a time.
template <class T>
class [[nodiscard]] Access {
 public:
  T* data() const { return reinterpret_cast<T*>(scope_.bytes().data()); }
  std::size_t size() const { return scope_.bytes().size() / sizeof(T); }
  bool empty() const { return size() == 0; }
  T* begin() const { return data(); }
  T* end() const { return data() + size(); }
  T& operator[](std::size_t index) const { return data()[index]; }

  using value_type = std::remove_const_t<T>;
  using iterator = T*;
  using const_iterator = T*;

  /// Ends the access now, and throws if the flush fails. The destructor cannot, and leaves that
  /// error for the buffer's next use.
  void commit() { scope_.commit(); }

 private:
  friend class TensorBuffer;
  explicit Access(detail::Scope scope) : scope_(std::move(scope)) {}

  detail::Scope scope_;
};

}  // namespace tbuf
