/* One step of a converting copy: a box of elements, where each lies on both sides, and what happens
 * to its value. Plain C11. <tbuf/convert/arithmetic.h> computes exactly what a step describes. */
#ifndef TBUF_ABI_CONVERSION_H_
#define TBUF_ABI_CONVERSION_H_

#include "tbuf/abi/base.h"

/* A vectorised format splits one dimension in two, and each side may have one. */
#define TBUF_CONVERSION_MAX_RANK (TBUF_MAX_RANK + 2)

/* Takes position (i0, i1, ...) of the box to the index offset + i0 * strides[0] + ..., which is
 * never negative. Indices count elements, so those of a 4-bit dtype count half bytes. */
typedef struct tbuf_mapping {
  int64_t offset;
  int64_t strides[TBUF_CONVERSION_MAX_RANK];
} tbuf_mapping;

/* The stages' arrays are host memory, so queued work needs its own copy. Each holds `count` values,
 * and `index` picks an element's. A stage that is absent has a count of 0; one that is the same for
 * all elements has a count of 1. The mapping of both is all zeros. */

/* real = (integer - zero_point) * scale */
typedef struct tbuf_quantization_stage {
  tbuf_quantization_kind kind;
  int32_t position; /* For fix_point, whose one scale is 2^-position. Else 0. */
  int64_t count;
  const float* scales;
  const int32_t* zero_points;
  tbuf_mapping index;
} tbuf_quantization_stage;

/* result = (real - mean) * factor. Both are finite, and no factor is 0. */
typedef struct tbuf_normalization_stage {
  int64_t count;
  const float* means;
  const float* factors;
  tbuf_mapping index;
} tbuf_normalization_stage;

typedef int32_t tbuf_arithmetic;
enum {
  TBUF_ARITHMETIC_ZERO = 0,    /* Writes zero bits, for padding, and reads nothing. */
  TBUF_ARITHMETIC_MOVE = 1,    /* The dtypes are equal, and the bits stay as they are. */
  TBUF_ARITHMETIC_CAST = 2,    /* No stage: the exact value is rounded once. */
  TBUF_ARITHMETIC_SHIFT = 3,   /* Between the fix_point positions of integers, exactly. */
  TBUF_ARITHMETIC_FLOAT32 = 4, /* The stages that are present, in float32. */
  TBUF_ARITHMETIC_FLOAT64 = 5  /* The same in float64. It never normalises. */
};

/* No two positions share a destination element, but two 4-bit ones may share a byte, whose other
 * half must stay as it is if the step does not name it. */
typedef struct tbuf_conversion {
  size_t struct_size;
  tbuf_arithmetic arithmetic;
  tbuf_dtype from_dtype;
  tbuf_dtype to_dtype;
  /* At least 1. Dimensions that could be merged are, and the destination's strides are positive
   * and fall from first to last. No size is 0, and only a lone element has a size of 1. */
  int32_t rank;
  int64_t sizes[TBUF_CONVERSION_MAX_RANK];
  tbuf_mapping from; /* A stride may be 0 or negative. */
  tbuf_mapping to;
  tbuf_quantization_stage dequantize;
  tbuf_normalization_stage normalize;
  tbuf_quantization_stage quantize;
} tbuf_conversion;

#endif /* TBUF_ABI_CONVERSION_H_ */
