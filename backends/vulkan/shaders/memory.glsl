// How the shaders reach memory. An address is two words, as not every GPU has 64-bit integers.
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require

#include "arguments.h"

layout(local_size_x = group_size) in;

layout(push_constant) uniform Constants { uvec2 table; };

layout(buffer_reference, buffer_reference_align = 1) buffer Bytes { uint8_t at[]; };
layout(buffer_reference, buffer_reference_align = 2) buffer Halves { uint16_t at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };

uvec2 words_of(Address address) { return uvec2(address.low, address.high); }

uvec2 advance(uvec2 address, uint bytes) {
  const uint low = address.x + bytes;
  return uvec2(low, address.y + uint(low < bytes));
}

uint table_word(uint index) { return Words(table).at[index]; }

uint thread_number() {
  return (gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x) * group_size +
         gl_LocalInvocationID.x;
}

// An element's bits, with the low word first.
uvec2 load_element(uvec2 base, uint width, uint index) {
  if (width == 8) return uvec2(uint(Bytes(base).at[index]), 0);
  if (width == 16) return uvec2(uint(Halves(base).at[index]), 0);
  if (width == 32) return uvec2(Words(base).at[index], 0);
  return uvec2(Words(base).at[2 * index], Words(base).at[2 * index + 1]);
}

void store_element(uvec2 base, uint width, uint index, uvec2 bits) {
  if (width == 8) {
    Bytes(base).at[index] = uint8_t(bits.x);
  } else if (width == 16) {
    Halves(base).at[index] = uint16_t(bits.x);
  } else if (width == 32) {
    Words(base).at[index] = bits.x;
  } else {
    Words(base).at[2 * index] = bits.x;
    Words(base).at[2 * index + 1] = bits.y;
  }
}
