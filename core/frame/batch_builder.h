#pragma once

#include <array>
#include <map>
#include <span>

#include "core/frame/batch.h"
#include "tbuf/frame/preprocess.h"

namespace tbuf::frame {

/// Checks the options, and adds them to the work that an `Output` began.
void apply_options(const PreprocessOptions& options, tbuf_preprocessing& work);

/// Gives the batch this memory's device, if that has a kernel and the batch has no device yet.
void consider_device(Batch& batch, const detail::Memory& memory);

/// Turns the arguments of `preprocess` into a Batch. It remembers what it made for earlier calls,
/// so a call with sizes that it has seen allocates nothing. One thread uses it at a time.
class BatchBuilder {
 public:
  /// Throws if the call makes no sense. The result is good until `clear`.
  const Batch& build(std::span<const Frame> frames, TensorBuffer& to,
                     const PreprocessOptions& options, FrameMappings& mappings);

  /// Lets go of the call's memory.
  void clear();

 private:
  /// The items of the call that are crops of one frame.
  struct Group {
    const detail::FrameState* frame;
    Rect bounds;
    std::int64_t cost_apart;  // In pixels.
    std::optional<std::size_t> patch{};
  };

  void find_output(const TensorDesc& desc, std::size_t count, const PreprocessOptions& options);
  void place_output(const detail::Placement& to);
  std::size_t join_group(const detail::FrameState& frame, const Rect& source);
  void choose_device();
  void make_patches();
  std::size_t add_patch(const detail::FrameState& frame, const Rect& pixels);
  const TensorDesc& describe_rows(const TensorDesc& plane, const Rect& bytes);

  Batch batch_;
  std::vector<Group> groups_;
  std::vector<std::shared_ptr<const Output>> outputs_;  // The most recently used is the first.
  std::map<std::array<std::uint64_t, 4>, TensorDesc> row_descriptions_;
};

}  // namespace tbuf::frame
