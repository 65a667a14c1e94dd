/* One call of `preprocess`: the frames, where each goes, and how its pixels become elements.
 * Plain C11. <tbuf/convert/frame_arithmetic.h> computes exactly what it describes. */
#ifndef TBUF_ABI_PREPROCESSING_H_
#define TBUF_ABI_PREPROCESSING_H_

#include "tbuf/abi/backend.h"

#define TBUF_MAX_PLANES 3
/* No frame and no output is wider or taller than this. */
#define TBUF_MAX_FRAME_SIDE 65536

/* These four lists may grow, so a backend declines a value that it does not know. */

typedef int32_t tbuf_pixel_format;
enum {
  TBUF_PIXELS_NV12 = 0,
  TBUF_PIXELS_NV21 = 1,
  TBUF_PIXELS_I420 = 2,
  TBUF_PIXELS_YUYV = 3,
  TBUF_PIXELS_UYVY = 4,
  TBUF_PIXELS_GRAY = 5,
  TBUF_PIXELS_RGB = 6,
  TBUF_PIXELS_BGR = 7,
  TBUF_PIXELS_RGBA = 8,
  TBUF_PIXELS_BGRA = 9
};

typedef int32_t tbuf_color_space;
enum {
  TBUF_COLOR_BT601 = 0,
  TBUF_COLOR_BT709 = 1,
  TBUF_COLOR_BT601_FULL = 2,
  TBUF_COLOR_BT709_FULL = 3
};

typedef int32_t tbuf_filter;
enum { TBUF_FILTER_BILINEAR = 0, TBUF_FILTER_NEAREST = 1, TBUF_FILTER_BICUBIC = 2 };

typedef int32_t tbuf_channel_order;
enum { TBUF_ORDER_RGB = 0, TBUF_ORDER_BGR = 1 };

/* A rectangle of whole pixels, which is never empty. The struct never grows. */
typedef struct tbuf_rect {
  int32_t x, y, width, height;
} tbuf_rect;

/* One frame, and the batch item that it fills. */
typedef struct tbuf_preprocessing_item {
  size_t struct_size;
  tbuf_pixel_format format;
  tbuf_color_space color;
  /* The pixels to read, counted from the first byte of the planes' spans. The spans begin where
   * `source` does, rounded down to a whole chroma sample, so x and y are 0 or 1. */
  tbuf_rect source;
  /* The pixels of the output that they are resized to. The rest of the output is padding. */
  tbuf_rect target;
  uint64_t pitches[TBUF_MAX_PLANES]; /* The bytes from one row of a plane to the next. */
  /* Each span ends with the last row's last needed sample, and has no alignment. The planes that
   * the format lacks are NULL. */
  const tbuf_span* planes[TBUF_MAX_PLANES];
  const tbuf_span* to; /* It begins at the batch item's first element. */
} tbuf_preprocessing_item;

/* All that this points to is host memory, so queued work needs its own copy. No `to` overlaps a
 * plane, and the bytes between an item's elements must stay as they are. */
typedef struct tbuf_preprocessing {
  size_t struct_size;
  size_t item_count; /* At least 1. */
  const tbuf_preprocessing_item* const* items;

  tbuf_filter filter;
  int32_t antialias; /* 0 or 1, and always 0 with TBUF_FILTER_NEAREST. */
  tbuf_channel_order order;
  uint8_t pad[3]; /* The padding's level in each of the output's channels. */

  int32_t width;
  int32_t height;
  int32_t channels; /* 1 or 3. */
  tbuf_dtype dtype; /* Never one of 4 bits. */
  /* Channel c of pixel (x, y) is the item's element
   *   y * row_stride + x * column_stride + c / vector_width * channel_stride + c % vector_width.
   * `vector_width` is 1 unless the format is vectorised. The channels from `channels` up to its
   * next multiple are written as zero bits. */
  int64_t row_stride;
  int64_t column_stride;
  int64_t channel_stride;
  int32_t vector_width;
  /* `channels` * 256 elements of `dtype`. Element c * 256 + level is what that level becomes in
   * channel c, once it is normalised and quantised. */
  const void* results;
} tbuf_preprocessing;

#endif /* TBUF_ABI_PREPROCESSING_H_ */
