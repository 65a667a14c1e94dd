// One step of a converting copy, with a thread for each element.
#version 450
#extension GL_GOOGLE_include_directive : require

#include "memory.glsl"
#include "numbers.glsl"

layout(buffer_reference, buffer_reference_align = 4) readonly buffer Table {
  ConvertArguments arguments;
};
#define STEP Table(table).arguments

uint indices[index_count];

void locate(uint ordinal) {
  for (uint which = 0; which < index_count; ++which) indices[which] = STEP.offsets[which];
  for (uint axis = STEP.rank; axis-- > 0;) {
    const uint size = STEP.sizes[axis];
    for (uint which = 0; which < index_count; ++which) {
      indices[which] += ordinal % size * STEP.strides[axis * index_count + which];
    }
    ordinal /= size;
  }
}

bool has_stage(uint which) { return indices[which] != 0; }
Number stage_float(uint which, uint word) {
  return decode_float(float32, table_word(indices[which] + word));
}
int zero_point(uint which) { return has_stage(which) ? int(table_word(indices[which] + 1)) : 0; }

Number apply_stages(Number value, bool is_whole) {
  if (is_whole) value = as_float32(add_whole(value, -zero_point(dequantize_index)));
  if (has_stage(dequantize_index)) value = multiply(value, stage_float(dequantize_index, 0));
  if (has_stage(normalize_index)) {
    value = subtract(value, stage_float(normalize_index, 0));
    value = multiply(value, stage_float(normalize_index, 1));
  }
  return has_stage(quantize_index) ? divide(value, stage_float(quantize_index, 0)) : value;
}

uint convert_element(Encoding from, Encoding to, uint bits) {
  Number value = Number(false, 0, 0);
  if (is_nan(from, bits)) {
    if (to.kind == float_kind) return convert_nan(from, to, bits);
    if (to.kind == boolean_kind) return 1;
  } else {
    const bool is_whole = from.kind != float_kind;
    value = is_whole ? decode_whole(from, bits) : decode_float(from, bits);
    value.exponent += STEP.places;
    if (STEP.operation == applies_stages) value = apply_stages(value, is_whole);
  }
  if (to.kind == float_kind) return encode_float(to, value);
  if (to.kind == boolean_kind) return uint(value.digits != 0);
  value = Number(value.negative, round_magnitude(value, STEP.rounding), 0);
  return encode_whole(to, add_whole(value, zero_point(quantize_index)));
}

void main() {
  if (thread_number() >= STEP.count) return;
  locate(thread_number());
  const Encoding from = STEP.from_encoding;
  const Encoding to = STEP.to_encoding;
  uvec2 bits = uvec2(0);
  if (STEP.operation != writes_zeros) {
    bits = load_element(words_of(STEP.from), from.width, indices[from_index]);
    if (STEP.operation != moves_bits) bits.x = convert_element(from, to, bits.x);
  }
  store_element(words_of(STEP.to), to.width, indices[to_index], bits);
}
