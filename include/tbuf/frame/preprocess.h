#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tbuf/frame/frame.h"
#include "tbuf/frame/frame_mapping.h"

namespace tbuf {

/// What happens when a frame and the output differ in aspect ratio.
enum class Fit : std::int32_t {
  stretch,    ///< The whole frame fills the whole output.
  letterbox,  ///< The whole frame keeps its shape, centred, and `pad` fills the rest.
  crop,       ///< The centre of the frame keeps its shape, and fills the whole output.
};

/// How pixels are blended. All take a pixel's centre to lie at its index plus a half.
enum class Filter : tbuf_filter {
  bilinear = TBUF_FILTER_BILINEAR,
  nearest = TBUF_FILTER_NEAREST,
  bicubic = TBUF_FILTER_BICUBIC,
};

/// The order of an output's three channels. An output with one channel gets the luma.
enum class ChannelOrder : tbuf_channel_order { rgb = TBUF_ORDER_RGB, bgr = TBUF_ORDER_BGR };

TBUF_API std::string to_string(Fit fit);
TBUF_API std::string to_string(Filter filter);
TBUF_API std::string to_string(ChannelOrder order);
/// These take the enumerators' names, in any case and with spaces around them.
TBUF_API Fit parse_fit(std::string_view name);
TBUF_API Filter parse_filter(std::string_view name);
TBUF_API ChannelOrder parse_channel_order(std::string_view name);

struct PreprocessOptions {
  /// A level from 0 to 255 for all of the output's channels, or one for each, in their order.
  struct Pad {
    Pad(int all = 0) : levels{all, all, all} {}
    Pad(int first, int second, int third) : levels{first, second, third} {}

    std::array<int, 3> levels;
  };

  Fit fit = Fit::stretch;
  Filter filter = Filter::bilinear;
  /// False resizes as OpenCV does, and true as Pillow does. `Filter::nearest` ignores it.
  bool antialias = false;
  ChannelOrder order = ChannelOrder::rgb;
  /// It is normalised like the picture.
  Pad pad{};
  /// As in `CopyOptions`, on levels from 0 to 255 and in the order of the output's channels.
  std::vector<float> mean{};
  std::vector<float> stddev{};

  /// Leave this as it is. It tells a later library, whose options follow it, which ones are here.
  std::size_t struct_size = sizeof(PreprocessOptions);
};

/// Fills one batch item of `to` from each frame, in one pass: it crops, resizes, converts the
/// colour, normalises and quantises. Fewer frames than items fill the first ones. The frames may
/// differ in size, format and device.
///
/// `to` gives the size, dtype and quantisation, and has 1 or 3 channels. Its layout has the letters
/// H and W, with N and C unless it is one frame or one channel. With no layout it must plainly be
/// NCHW or NHWC. With a stream the call only queues, as a copy does.
TBUF_API FrameMappings preprocess(std::span<const Frame> frames, TensorBuffer& to,
                                  const PreprocessOptions& options = {},
                                  const std::optional<Stream>& stream = {});

inline FrameMappings preprocess(std::initializer_list<Frame> frames, TensorBuffer& to,
                                const PreprocessOptions& options = {},
                                const std::optional<Stream>& stream = {}) {
  return preprocess(std::span(frames.begin(), frames.size()), to, options, stream);
}

}  // namespace tbuf
