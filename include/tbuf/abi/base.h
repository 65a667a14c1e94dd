/* What backends and ops share: the version, errors, address spaces and element types. Plain C11.
 *
 * A struct that begins with `struct_size` only ever grows at its end. Whoever owns an instance
 * sets that member, and the other side checks TBUF_HAS before it touches a member that is newer
 * than version 1. Lists of such structs are arrays of pointers, for the same reason. A pointer
 * argument is borrowed for the call unless its comment says otherwise. */
#ifndef TBUF_ABI_BASE_H_
#define TBUF_ABI_BASE_H_

#include <stddef.h>
#include <stdint.h>

/* Stays the same when structs grow. The core refuses a table with any other value. */
#define TBUF_ABI_VERSION 1

#define TBUF_MAX_RANK 8

#define TBUF_HAS(type, instance, member) \
  ((instance)->struct_size >= offsetof(type, member) + sizeof((instance)->member))

#define TBUF_API __attribute__((visibility("default")))
/* For a member of an exported class that only the library calls. */
#define TBUF_LOCAL __attribute__((visibility("hidden")))

#ifdef __cplusplus
#define TBUF_ENTRY extern "C" TBUF_API
#else
#define TBUF_ENTRY TBUF_API
#endif

typedef int32_t tbuf_status;
enum {
  TBUF_OK = 0,
  TBUF_INVALID_ARGUMENT = 1,
  TBUF_OUT_OF_RANGE = 2,
  TBUF_UNAVAILABLE = 3, /* The hardware, driver or privilege is not here. */
  TBUF_UNSUPPORTED = 4, /* It is here, and cannot do that. */
  TBUF_OUT_OF_MEMORY = 5,
  TBUF_IO = 6,
  TBUF_DEVICE = 7,
  TBUF_HAZARD = 8,
  TBUF_DEVICE_LOST = 9 /* As TBUF_DEVICE, and from now on the core calls only to release. */
};

/* A call that returns anything but TBUF_OK writes the cause here, NUL-terminated. */
typedef struct tbuf_error {
  char message[1024];
} tbuf_error;

/* What a device's addresses mean. */
typedef int32_t tbuf_address_space;
enum {
  TBUF_SPACE_NONE = 0, /* It has none: its memory is reached by a handle and an offset. */
  TBUF_SPACE_HOST = 1, /* Plain pointers. */
  TBUF_SPACE_PHYSICAL = 2,
  TBUF_SPACE_CUDA = 3,
  TBUF_SPACE_XRT = 4,
  TBUF_SPACE_PRIVATE = 5, /* Means something to this backend alone. */
  TBUF_SPACE_VULKAN = 6   /* Since release 2. Buffer device addresses. */
};

typedef int32_t tbuf_dtype;
enum {
  TBUF_BOOLEAN = 1,
  TBUF_INT8 = 2,
  TBUF_UINT8 = 3,
  TBUF_INT16 = 4,
  TBUF_UINT16 = 5,
  TBUF_INT32 = 6,
  TBUF_UINT32 = 7,
  TBUF_INT64 = 8,
  TBUF_UINT64 = 9,
  TBUF_FLOAT16 = 10,
  TBUF_BFLOAT16 = 11,
  TBUF_FLOAT32 = 12,
  TBUF_FLOAT64 = 13,
  TBUF_FLOAT8_E4M3FN = 14,
  TBUF_FLOAT8_E5M2 = 15,
  TBUF_INT4 = 16, /* Two to a byte, the first in the low bits. */
  TBUF_UINT4 = 17
};

/* Vectorised formats keep the shape [N, ..., C, H, W], and pad C to a multiple of their width. */
typedef int32_t tbuf_format;
enum {
  TBUF_FORMAT_LINEAR = 0,
  TBUF_FORMAT_CHW2 = 1, /* Stored as [N, C/2, H, W, 2]. */
  TBUF_FORMAT_CHW4 = 2,
  TBUF_FORMAT_CHW16 = 3,
  TBUF_FORMAT_CHW32 = 4,
  TBUF_FORMAT_HWC8 = 5, /* Stored as [N, H, W, C]. */
  TBUF_FORMAT_HWC16 = 6
};

typedef int32_t tbuf_quantization_kind;
enum { TBUF_QUANTIZATION_NONE = 0, TBUF_QUANTIZATION_FIX_POINT = 1, TBUF_QUANTIZATION_AFFINE = 2 };

#endif /* TBUF_ABI_BASE_H_ */
