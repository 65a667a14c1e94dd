// What the host tells the shaders. This file is both C++ and GLSL, and every member is a whole
// number of 32-bit words, so that the two lay it out alike.
#ifndef TBUF_BACKENDS_VULKAN_SHADERS_ARGUMENTS_H_
#define TBUF_BACKENDS_VULKAN_SHADERS_ARGUMENTS_H_

#ifdef __cplusplus
namespace tbuf::vulkan {
using uint = unsigned;
#endif

const uint group_size = 64;

struct Address {
  uint low;
  uint high;
};

// ---- Converting copies ----

const uint max_rank = 10;

// The kinds of encoding.
const uint unsigned_kind = 0;
const uint signed_kind = 1;
const uint boolean_kind = 2;
const uint float_kind = 3;

struct Encoding {
  uint kind;
  uint width;     // In bits.
  uint fraction;  // A float's bits of fraction.
};

// What happens to an element.
const uint writes_zeros = 0;
const uint moves_bits = 1;
const uint shifts_exactly = 2;  // A cast is a shift by no places.
const uint applies_stages = 3;

// The ways of rounding to an integer.
const uint towards_zero = 0;
const uint ties_upward = 1;
const uint ties_to_even = 2;

// Each stage's values are pairs of words in the table: a scale and a zero point, or a mean and a
// factor. So an element has five indices, each an offset plus a stride for each axis.
const uint from_index = 0;
const uint to_index = 1;
const uint dequantize_index = 2;
const uint normalize_index = 3;
const uint quantize_index = 4;
const uint index_count = 5;

struct ConvertArguments {
  Address from;
  Address to;
  Encoding from_encoding;
  Encoding to_encoding;
  uint operation;
  int places;
  uint rounding;
  uint count;
  uint rank;
  uint sizes[max_rank];
  uint offsets[index_count];  // A stage that is absent has 0.
  uint strides[max_rank * index_count];
};

// ---- Frames ----

// For pixel (x, y), a component is byte (x >> x_shift) * step of row y >> y_shift.
struct FrameComponent {
  Address first;
  uint pitch;
  uint step;
  uint x_shift;
  uint y_shift;
};

// Each output pixel of the target has `taps_size` words of the table: its first source pixel, their
// count, and their weights.
struct FrameAxis {
  uint source_start;
  uint target_start;
  uint target_size;
  uint taps;
  uint taps_size;
};

struct FrameItem {
  Address to;
  FrameAxis across;
  FrameAxis down;
  uint component_count;
  FrameComponent components[3];
  // If `mixes` is set, channel c is the sum of (component k - origins[k]) * factors[3 * c + k].
  // Otherwise it is component c, or the only one.
  uint mixes;
  int origins[3];
  int factors[9];
};

// In the table, the results come first and this follows at `frame_arguments_offset`.
struct FrameArguments {
  uint width;
  uint height;
  uint channels;
  uint element_width;
  uint vector_width;
  uint row_stride;
  uint column_stride;
  uint channel_stride;
  uint clips_rows;
  uint pad[3];
  uint items;  // The word of the table at which they begin.
};

const uint frame_arguments_offset = 3 * 256 * 8;

#ifdef __cplusplus
}  // namespace tbuf::vulkan
#endif

#endif  // TBUF_BACKENDS_VULKAN_SHADERS_ARGUMENTS_H_
