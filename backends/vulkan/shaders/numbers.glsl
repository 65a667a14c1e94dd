// The arithmetic of <tbuf/convert/arithmetic.h>, for types of up to 32 bits. Vulkan lets a GPU
// flush subnormals, round as it likes and approximate a quotient, so all of it is in integers.

// digits * 2^exponent. An infinity has an exponent that no operation brings back into range.
struct Number {
  bool negative;
  uint digits;
  int exponent;
};

const int infinite = 10000;
const Encoding float32 = Encoding(float_kind, 32, 23);

uint low_bits(uint count) { return ~0u >> (32 - count); }

// The magnitude, rounded to an integer. It sticks at the largest.
uint round_magnitude(Number value, uint rounding) {
  if (value.digits == 0 || value.exponent < -32) return 0;
  if (value.exponent >= 0) {
    return value.exponent > 31 - findMSB(value.digits) ? ~0u : value.digits << value.exponent;
  }
  const uint whole = value.digits >> 1 >> (-value.exponent - 1);
  const uint rest = value.digits << (32 + value.exponent);
  if (rounding == towards_zero) return whole;
  const bool tie_grows = rounding == ties_upward ? !value.negative : (whole & 1) != 0;
  return whole + uint(rest > 0x80000000u || (rest == 0x80000000u && tie_grows));
}

// ---- Integers ----

Number decode_whole(Encoding encoding, uint bits) {
  if (encoding.kind == boolean_kind) return Number(false, uint(bits != 0), 0);
  const bool negative = encoding.kind == signed_kind && bits >> (encoding.width - 1) != 0;
  return Number(negative, negative ? -bits & low_bits(encoding.width) : bits, 0);
}

// For whole numbers. It sticks at the largest magnitude, and a zero is positive.
Number add_whole(Number value, int addend) {
  const uint size = addend < 0 ? -uint(addend) : uint(addend);
  if ((addend < 0) == value.negative) {
    value.digits = value.digits + size < size ? ~0u : value.digits + size;
    return value;
  }
  if (value.digits > size) return Number(value.negative, value.digits - size, 0);
  return Number(addend < 0 && value.digits != size, size - value.digits, 0);
}

uint encode_whole(Encoding encoding, Number value) {
  const uint all_bits = low_bits(encoding.width);
  const bool is_signed = encoding.kind == signed_kind;
  const uint highest = is_signed ? all_bits >> 1 : all_bits;
  if (!value.negative) return min(value.digits, highest);
  return is_signed ? -min(value.digits, highest + 1) & all_bits : 0;
}

// ---- Floats ----

uint infinity_of(Encoding encoding) {
  return low_bits(encoding.width - 1) & ~low_bits(encoding.fraction);
}

int bias_of(Encoding encoding) { return int(infinity_of(encoding) >> (encoding.fraction + 1)); }

bool is_nan(Encoding encoding, uint bits) {
  return encoding.kind == float_kind &&
         (bits & low_bits(encoding.width - 1)) > infinity_of(encoding);
}

// It turns quiet, and keeps its sign and the top of its payload.
uint convert_nan(Encoding from, Encoding to, uint bits) {
  const uint payload = (bits << (32 - from.fraction) | 0x80000000u) >> (32 - to.fraction);
  return bits >> (from.width - 1) << (to.width - 1) | infinity_of(to) | payload;
}

// For all but NaN. The result has 24 digits, unless it is zero.
Number decode_float(Encoding encoding, uint bits) {
  const bool negative = bits >> (encoding.width - 1) != 0;
  const uint magnitude = bits & low_bits(encoding.width - 1);
  if (magnitude == 0) return Number(negative, 0, -infinite);
  if (magnitude == infinity_of(encoding)) return Number(negative, 1u << 23, infinite);
  const uint field = max(magnitude >> encoding.fraction, 1);
  const uint digits = magnitude - ((field - 1) << encoding.fraction);
  const int spare = 23 - findMSB(digits);
  return Number(negative, digits << spare,
                int(field) - bias_of(encoding) - int(encoding.fraction) - spare);
}

// To the nearest, ties to even.
uint encode_float(Encoding encoding, Number value) {
  const uint sign_bit = uint(value.negative) << (encoding.width - 1);
  if (value.digits == 0) return sign_bit;
  const int bias = bias_of(encoding);
  const int field = max(findMSB(value.digits) + value.exponent + bias, 1);
  if (field > 2 * bias) return sign_bit | infinity_of(encoding);
  value.exponent -= field - bias - int(encoding.fraction);
  return sign_bit | ((uint(field - 1) << encoding.fraction) + round_magnitude(value, ties_to_even));
}

Number as_float32(Number value) { return decode_float(float32, encode_float(float32, value)); }

// The next three take float32 values, of which the second is finite, and round as IEEE 754 does.
// Before they round, the last digit is set if anything was cut off below it.

Number subtract(Number a, Number b) {
  b.negative = !b.negative;
  const bool a_is_larger = a.exponent != b.exponent ? a.exponent > b.exponent : a.digits > b.digits;
  const Number large = a_is_larger ? a : b;
  const Number small = a_is_larger ? b : a;
  const int gap = min(large.exponent - small.exponent, 31);
  uint aligned = small.digits << 6 >> gap;
  aligned |= uint(aligned << gap != small.digits << 6);
  const uint digits = (large.digits << 6) + (a.negative == b.negative ? aligned : -aligned);
  return as_float32(
      Number(digits == 0 ? a.negative && b.negative : large.negative, digits, large.exponent - 6));
}

Number multiply(Number a, Number b) {
  uint high, low;
  umulExtended(a.digits << 8, b.digits << 8, high, low);
  return as_float32(
      Number(a.negative != b.negative, high | uint(low != 0), a.exponent + b.exponent + 16));
}

// The GPU's own quotient is within 20 of the right one, and the remainder gives the rest.
Number divide(Number a, Number b) {
  const bool negative = a.negative != b.negative;
  if (a.digits == 0) return Number(negative, 0, -infinite);
  const uint estimate = uint(float(a.digits) / float(b.digits) * float(1 << 26)) - 64;
  const uint remainder = (a.digits << 26) - estimate * b.digits;
  const uint digits = (estimate + remainder / b.digits) | uint(remainder % b.digits != 0);
  return as_float32(Number(negative, digits, a.exponent - b.exponent - 26));
}
