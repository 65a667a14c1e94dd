// `preprocess`, as <tbuf/convert/frame_arithmetic.h> defines it. Each output pixel has a thread,
// and each batch item a layer of workgroups. The host has worked out the taps.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "memory.glsl"

const int weight_bits = 14;
const int fraction_bits = 6;
const int product_bits = 4;

layout(buffer_reference, buffer_reference_align = 4) readonly buffer Work {
  FrameArguments arguments;
};
layout(buffer_reference, buffer_reference_align = 4) readonly buffer Items { FrameItem at[]; };
#define WORK Work(advance(table, frame_arguments_offset)).arguments
#define ITEM Items(advance(table, 4 * WORK.items)).at[gl_WorkGroupID.z]

struct Taps {
  uint first;
  uint count;
  uint weights;
};

Taps taps_at(FrameAxis axis, uint pixel) {
  const uint word = axis.taps + (pixel - axis.target_start) * axis.taps_size;
  return Taps(axis.source_start + table_word(word), table_word(word + 1), word + 2);
}

int resize(FrameComponent component, Taps columns, Taps rows, bool clips) {
  const int dropped = weight_bits - fraction_bits;
  const Taps outer = clips ? rows : columns;
  const Taps inner = clips ? columns : rows;
  int total = 0;
  for (uint i = 0; i < outer.count; ++i) {
    int sum = 0;
    for (uint j = 0; j < inner.count; ++j) {
      const uvec2 taps = uvec2(outer.first + i, inner.first + j);
      const uvec2 pixel = clips ? taps.yx : taps;
      const uint offset = (pixel.y >> component.y_shift) * component.pitch +
                          (pixel.x >> component.x_shift) * component.step;
      sum += int(table_word(inner.weights + j)) *
             int(uint(Bytes(words_of(component.first)).at[offset]));
    }
    sum = clips ? clamp(sum >> dropped, 0, 255 << fraction_bits)
                : (sum + (1 << (dropped - 1))) >> dropped;
    total += int(table_word(outer.weights + i)) * sum;
  }
  return total >> weight_bits;
}

ivec3 to_levels(ivec3 values, int bits) { return clamp((values + (1 << (bits - 1))) >> bits, 0, 255); }

ivec3 levels_at(uint x, uint y) {
  const FrameAxis across = ITEM.across;
  const FrameAxis down = ITEM.down;
  if (x - across.target_start >= across.target_size || y - down.target_start >= down.target_size) {
    return ivec3(WORK.pad[0], WORK.pad[1], WORK.pad[2]);
  }
  const Taps columns = taps_at(across, x);
  const Taps rows = taps_at(down, y);
  ivec3 plain = ivec3(0);
  ivec3 mixed = ivec3(0);
  for (uint k = 0; k < ITEM.component_count; ++k) {
    const int value = resize(ITEM.components[k], columns, rows, WORK.clips_rows != 0);
    const ivec3 factors = ivec3(ITEM.factors[k], ITEM.factors[3 + k], ITEM.factors[6 + k]);
    mixed += ((value - ITEM.origins[k]) * factors + (1 << 14)) >> 15;
    plain = mix(plain, ivec3(value), greaterThanEqual(uvec3(0, 1, 2), uvec3(k)));
  }
  return ITEM.mixes != 0 ? to_levels(mixed, product_bits) : to_levels(plain, fraction_bits);
}

void main() {
  const uint x = thread_number() % WORK.width;
  const uint y = thread_number() / WORK.width;
  if (y >= WORK.height) return;
  const ivec3 levels = levels_at(x, y);
  const uint width = WORK.element_width;
  const uint lanes = WORK.vector_width;
  const uint channels = WORK.channels;
  const uint pixel = y * WORK.row_stride + x * WORK.column_stride;
  for (uint c = 0; c < channels || c % lanes != 0; ++c) {
    const uvec2 bits = c < channels ? load_element(table, width, c * 256 + levels[c]) : uvec2(0);
    store_element(words_of(ITEM.to), width, pixel + c / lanes * WORK.channel_stride + c % lanes, bits);
  }
}
