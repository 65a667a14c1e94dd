#pragma once

#include <array>
#include <atomic>
#include <memory>

namespace tbuf::frame {

/// Lends a `T` that an earlier call has finished with, so that its containers keep their capacity
/// and its caches their contents. It takes no lock, and so works on any thread, within another
/// call, after a fork and while the process exits. A few are kept for ever.
template <class T>
class Spare {
 public:
  Spare() {
    for (std::atomic<T*>& slot : shelf_) {
      if (slot.load(std::memory_order_relaxed) != nullptr) lent_.reset(slot.exchange(nullptr));
      if (lent_) return;
    }
    lent_ = std::make_unique<T>();
  }
  Spare(const Spare&) = delete;
  Spare& operator=(const Spare&) = delete;

  /// Calls `T::clear`, if there is one, to let go of what the call alone needed.
  ~Spare() {
    if constexpr (requires { lent_->clear(); }) lent_->clear();
    T* const returned = lent_.release();
    for (std::atomic<T*>& slot : shelf_) {
      if (T* empty = nullptr; slot.compare_exchange_strong(empty, returned)) return;
    }
    delete returned;
  }

  T& operator*() const { return *lent_; }
  T* operator->() const { return lent_.get(); }

 private:
  static inline std::array<std::atomic<T*>, 64> shelf_{};

  std::unique_ptr<T> lent_;
};

}  // namespace tbuf::frame
