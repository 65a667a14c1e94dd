#pragma once

#include <memory>
#include <optional>

#include "core/op/op_state.h"
#include "tbuf/frame/preprocess.h"

namespace tbuf::detail {

/// The built-in op `preprocess`. Its inputs are the planes of one frame, or of a batch of frames.
class PreprocessOp final : public OpState {
 public:
  /// What a step's planes say about its frames. A size that is not known yet is -1.
  struct Frames {
    bool has_batch_axis;
    std::int64_t count;
    std::int64_t height;
    std::int64_t width;
  };

  /// Checks the fields.
  static std::shared_ptr<OpState> create(const Fields& fields);

  explicit PreprocessOp(Fields given);

  PixelFormat pixel_format() const { return pixel_format_; }
  ColorSpace color() const { return color_; }
  const PreprocessOptions& options() const { return options_; }
  Fields fields() const override { return fields_; }

  /// Throws unless the planes suit the pixel format and each other, and hold the field `crop`.
  Frames frames_in(const std::vector<TensorDesc>& planes) const;
  /// The part of each frame that is used. The frames' size must be known.
  Rect area_of(const Frames& frames) const;
  /// The output for this many frames, with no name.
  TensorDesc describe(std::int64_t count) const;
  std::vector<TensorDesc> describe_outputs(const std::vector<TensorDesc>& inputs) const override;

 private:
  void check_size(const Frames& frames) const;

  Fields fields_;
  PixelFormat pixel_format_;
  ColorSpace color_ = ColorSpace::bt601;
  std::optional<Rect> crop_;
  PreprocessOptions options_;
  std::optional<TensorDesc> one_output_;  // It is what one frame gives.
};

}  // namespace tbuf::detail
