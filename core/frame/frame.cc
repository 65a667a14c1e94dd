// What a Frame tells about itself, and its crops.
#include "core/base/text.h"
#include "core/frame/frame_state.h"
#include "core/frame/planes.h"

namespace tbuf {

Frame::Frame(std::shared_ptr<const detail::FrameState> state)
    : state_(std::move(state)), area_{0, 0, state_->width, state_->height} {}

Frame Frame::crop(const Rect& part) const {
  const auto refuse = [&](ErrorCode code, const char* reason) {
    fail(code, "cannot crop ", part.width, "x", part.height, " at (", part.x, ", ", part.y,
         ") from the frame ", to_string(), ": ", reason);
  };
  if (part.width <= 0 || part.height <= 0) refuse(ErrorCode::invalid_argument, "the crop is empty");
  if (part.x < 0 || part.y < 0 || part.x > width() - part.width ||
      part.y > height() - part.height) {
    refuse(ErrorCode::out_of_range, "the crop reaches outside the frame");
  }
  Frame cropped = *this;
  cropped.area_ = {area_.x + part.x, area_.y + part.y, part.width, part.height};
  return cropped;
}

PixelFormat Frame::format() const { return state_->format; }

ColorSpace Frame::color() const { return state_->color; }

std::size_t Frame::plane_count() const { return frame::plane_count(frame::code_of(format())); }

std::unique_ptr<TensorBuffer> Frame::plane(std::size_t index) const {
  if (index >= plane_count()) {
    fail(ErrorCode::out_of_range, "the frame ", to_string(), " has no plane ", index, "; it has ",
         plane_count());
  }
  TensorBuffer& whole = *state_->planes[index];
  return whole.view(*whole.get_tensor());
}

std::string Frame::to_string() const {
  std::string text = concat(tbuf::to_string(format()), " ", width(), "x", height());
  if (width() != state_->width || height() != state_->height) {
    text += concat(" at (", area_.x, ", ", area_.y, ") of ", state_->width, "x", state_->height);
  }
  return convert::is_yuv(frame::code_of(format())) ? text + ", " + tbuf::to_string(color()) : text;
}

}  // namespace tbuf
