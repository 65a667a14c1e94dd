#pragma once

#include "core/runner/jobs.h"
#include "core/runner/ports.h"

namespace tbuf::detail {

/// Checks a job's buffers. It remembers their descriptions, so that a job like the last one
/// allocates nothing. Calls must not overlap.
class Binder {
 public:
  /// Borrows both.
  Binder(Ports& ports, const Jobs& jobs);

  /// A job's bindings, inputs first, which hold their memory while this lives.
  class Bound {
   public:
    Bound(Binder& binder, const std::vector<TensorBuffer*>& inputs,
          const std::vector<TensorBuffer*>& outputs);
    Bound(const Bound&) = delete;
    Bound& operator=(const Bound&) = delete;
    ~Bound();

    std::span<const BoundBuffer> all() const { return binder_.bindings_; }

    /// Calls `visit(placement, TBUF_SPAN_*)` on each that has its memory.
    template <class Visit>
    void for_each(Visit visit) const {
      for (std::size_t i = 0; i < all().size(); ++i) {
        if (all()[i].sized_by_job != nullptr) continue;
        visit(all()[i].placement, i < binder_.input_count_ ? TBUF_SPAN_READ : TBUF_SPAN_WRITE);
      }
    }

   private:
    explicit Bound(Binder& binder) : binder_(binder) {}

    Binder& binder_;
  };

 private:
  void bind_input(std::size_t index, TensorBuffer* buffer);
  void describe_results();
  void bind_output(std::size_t index, TensorBuffer* buffer);
  void refuse_overlap() const;

  Ports& ports_;
  const Jobs& jobs_;
  const std::size_t input_count_;
  std::vector<BoundBuffer> bindings_;
  std::vector<std::optional<TensorDesc>> seen_;  // What each binding's description was made from.
  std::vector<std::optional<Placement>> rooms_;  // Where own outputs go, unless the job is refused.
  std::vector<TensorDesc> results_;
  bool results_are_stale_ = true;
};

}  // namespace tbuf::detail
