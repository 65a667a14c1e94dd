/* The op table. An op computes; binding, staging and jobs are the runner's business.
 *
 * The core creates one prototype from the fields, and a clone of it for each runner. Calls on one
 * instance never overlap, though they may come from different threads. */
#ifndef TBUF_ABI_OP_H_
#define TBUF_ABI_OP_H_

#include "tbuf/abi/base.h"

/* ---- Fields ---- */

/* A tbuf_dtype of whole bytes, or one of these. */
typedef int32_t tbuf_field_type;
enum { TBUF_FIELD_STRING = 100, TBUF_FIELD_BYTES = 101 };

typedef struct tbuf_field {
  size_t struct_size;
  const char* name;
  tbuf_field_type type;
  const void* data; /* Aligned for its type. */
  size_t count;     /* Elements. For a string its bytes, with no NUL. */
} tbuf_field;

/* The core copies what a sink is given before it returns. */
typedef void (*tbuf_field_sink)(void* list, const tbuf_field* field);

/* ---- Tensors ---- */

typedef struct tbuf_tensor {
  size_t struct_size;
  const char* name;
  tbuf_dtype dtype;
  uint32_t rank;
  int64_t shape[TBUF_MAX_RANK]; /* Row-major. -1 is a size that is not known yet. */
  const char* layout;           /* A letter for each dimension, or "". */
  tbuf_format format;
  tbuf_quantization_kind quantization;
  int32_t fix_point;
  int32_t quantization_axis; /* -1 when one scale serves the whole tensor. */
  size_t scale_count;
  const float* scales;
  const int32_t* zero_points;
} tbuf_tensor;

typedef void (*tbuf_tensor_sink)(void* list, const tbuf_tensor* tensor);

typedef struct tbuf_signature {
  size_t struct_size;
  size_t input_count;
  const tbuf_tensor* const* inputs;
  size_t output_count;
  const tbuf_tensor* const* outputs;
} tbuf_signature;

/* Where some bytes are. It never grows, so it can stand in arrays. */
typedef struct tbuf_location {
  uint64_t address; /* A pointer for a host op, else the device's address, if it has addresses. */
  uint64_t native;  /* The backend's handle, such as an xrt::bo*, */
  uint64_t offset;  /* and where the bytes begin in it. */
} tbuf_location;

typedef struct tbuf_argument {
  size_t struct_size;
  const tbuf_tensor* tensor;
  size_t location_count; /* 1 if the items follow each other, else one for each batch item. */
  const tbuf_location* locations;
  uint64_t item_size; /* Bytes. 0 if 4-bit items end inside a byte: only item 0 has an address. */
  uint64_t size;      /* Bytes of all items. Neither size counts gaps. */

  /* Since release 2. Only an op with TBUF_OP_STRIDED gets strides; read them by `tbuf_strides`. */

  const int64_t* strides;
  uint64_t item_pitch; /* With strides and one location, the bytes from one item to the next. */
  uint32_t flags;      /* TBUF_ARGUMENT_* */
} tbuf_argument;

enum {
  /* Nothing reads this output, so it has no location and the op need not make it. Only an op with
   * TBUF_OP_ESTIMATES is told so. */
  TBUF_ARGUMENT_UNREAD = 1 << 0
};

/* The elements from one index to the next on each axis, none negative, or NULL if the argument is
 * dense. The first stride means nothing if the batch items lie apart. */
static inline const int64_t* tbuf_strides(const tbuf_argument* argument) {
  return TBUF_HAS(tbuf_argument, argument, item_pitch) ? argument->strides : NULL;
}

/* Where batch item `index` is, whether or not the items lie apart. */
static inline tbuf_location tbuf_item(const tbuf_argument* argument, size_t index) {
  if (argument->location_count > 1) return argument->locations[index];
  const uint64_t pitch = tbuf_strides(argument) ? argument->item_pitch : argument->item_size;
  tbuf_location item = argument->locations[0];
  item.address += index * pitch;
  item.offset += index * pitch;
  return item;
}

/* ---- Running ---- */

/* The runner that a clone belongs to. It lives as long as the clone. */
typedef struct tbuf_context {
  size_t struct_size;
  const char* backend;
  const char* device_uri;
  uint32_t ordinal;
  uint64_t native_device; /* As tbuf_device_info.native. */

  /* Since release 2. */

  /* That of the buffers which the device allocates, or TBUF_SPACE_NONE if they have no address. */
  tbuf_address_space address_space;
} tbuf_context;

/* Where an argument must lie, for hardware that finds several tensors from one base address. Each
 * batch item has a contiguous block of its own. It arrives zeroed, apart from `struct_size`. */
typedef struct tbuf_block {
  size_t struct_size;
  uint32_t id;     /* Arguments with the same id share a block, and agree on its size. */
  uint64_t size;   /* With 0, the argument may lie anywhere. */
  uint64_t offset; /* Where the argument's batch item begins in the block. */
} tbuf_block;

typedef struct tbuf_call {
  size_t struct_size;
  size_t input_count;
  const tbuf_argument* const* inputs;
  size_t output_count;
  const tbuf_argument* const* outputs;
  tbuf_location workspace; /* Aligned to 256 bytes, and this clone's alone. */
  uint64_t workspace_size;
  uint64_t stream; /* The vendor's, such as a cudaStream_t. 0 for a host op, or if it has none. */
  /* An output that was described with a -1 has no location until the op gives its shape here.
   * That fills in `outputs[index]`. */
  tbuf_status (*allocate_output)(const struct tbuf_call* call, size_t index, const int64_t* shape,
                                 tbuf_error* error);
  void* runner; /* The core's own. */

  /* Since release 2. */

  /* For an op with TBUF_OP_ESTIMATES. It gives an output its true shape, of any rank, and fills in
   * `outputs[index]` anew. The location that the output had before is no longer valid. */
  tbuf_status (*reshape_output)(const struct tbuf_call* call, size_t index, uint32_t rank,
                                const int64_t* shape, tbuf_error* error);
  /* Says that the op made an output elsewhere and copied it here, for the runner's statistics. */
  void (*count_copy)(const struct tbuf_call* call, size_t index, uint64_t bytes);
} tbuf_call;

enum {
  TBUF_OP_CONTIGUOUS = 1 << 0, /* The runner gathers batch items that lie apart. */
  /* Since release 2. The op follows its arguments' strides and leaves their gaps alone, so the
   * runner passes a pitched buffer in place. Vectorised formats and 4-bit elements still come
   * dense. */
  TBUF_OP_STRIDED = 1 << 1,
  /* Since release 2. The shapes that the op describes may be wrong, as those that a model declares
   * are. An output comes with the shape that the runner expects, which may be that of a caller's
   * buffer, or with a -1; the op calls `reshape_output` unless that is the true one. An input that
   * it dictates as a scalar takes any shape, and an output may have an earlier tensor's name. */
  TBUF_OP_ESTIMATES = 1 << 2
};

typedef struct tbuf_op_creator {
  size_t struct_size;
  uint32_t abi_version; /* The interface's version. */
  uint32_t flags;
  const char* name;
  const char* version; /* The op's own. */
  const char* backend; /* Whose memory it computes on. NULL is a host op, which runs anywhere. */

  /* Required. */

  tbuf_status (*create)(const tbuf_field* const* fields, size_t count, void** op,
                        tbuf_error* error);
  void (*destroy)(void* op);
  /* Gives each output for these inputs, or refuses them. Inputs may hold -1 while a runner is
   * being built. A -1 in the output of known inputs is a size that depends on the data. */
  tbuf_status (*describe_outputs)(void* op, const tbuf_tensor* const* inputs, size_t count,
                                  tbuf_tensor_sink sink, void* list, tbuf_error* error);
  /* Queues the work on the call's stream or, with no stream, completes it. */
  tbuf_status (*enqueue)(void* op, const tbuf_call* call, tbuf_error* error);

  /* Optional. */

  /* The fields from which `create` makes an equal op. Without it, those that it was given. */
  tbuf_status (*get_fields)(void* op, tbuf_field_sink sink, void* list, tbuf_error* error);
  /* For an op that dictates its inputs, as an engine's model does. */
  tbuf_status (*describe_inputs)(void* op, tbuf_tensor_sink sink, void* list, tbuf_error* error);
  /* Makes a runner's clone. Without it, the core creates one from the fields. A backend's
   * implementation may give NULL, to leave this runner to the host's. */
  tbuf_status (*attach_to_context)(void* op, const tbuf_context* context, void** clone,
                                   tbuf_error* error);
  tbuf_status (*workspace_size)(void* op, const tbuf_signature* signature, uint64_t* size,
                                tbuf_error* error);
  /* Comes before the first `enqueue`, and again only after a shape changed. */
  tbuf_status (*on_shape_change)(void* op, const tbuf_signature* signature, tbuf_error* error);
  /* Governs later calls of `enqueue`. 0 is the default, and without this the only one. */
  tbuf_status (*set_tactic)(void* op, int32_t tactic, tbuf_error* error);
  /* For a clone that reaches only part of the device's memory, such as one bank of a card. It may
   * set `device_uri` to the device, of the runner's domain, on which the runner is to allocate
   * that argument. `index` counts inputs, then outputs. The text lives as long as the clone. */
  tbuf_status (*place_argument)(void* op, size_t index, const char** device_uri, tbuf_error* error);

  /* Optional, since release 2. Each is asked of a clone once, or once for each argument with
   * `index` as in `place_argument`. */

  /* It may raise `*alignment` from 1 to a power of two, at most 256. Each of the argument's
   * locations then has an address, or on a device with none an offset, that is a multiple of it.
   * The runner stages what is not aligned so. */
  tbuf_status (*argument_alignment)(void* op, size_t index, uint64_t* alignment, tbuf_error* error);
  /* For a host op that drives hardware, such as a DPU. If it sets `*takes` to 1, its arguments come
   * at the device's addresses. It still gets no stream, and completes its work. */
  tbuf_status (*takes_device_addresses)(void* op, int32_t* takes, tbuf_error* error);
  /* The runner lays its own buffers out so, and stages a block whose arguments lie otherwise. */
  tbuf_status (*place_in_block)(void* op, size_t index, tbuf_block* block, tbuf_error* error);
  /* It may set `*names` to the parts of an engine that run this clone, in order of preference and
   * joined by commas. The text lives as long as the clone. */
  tbuf_status (*get_providers)(void* op, const char** names, tbuf_error* error);

  /* Optional, since release 2. */

  /* The inputs that have a default, beside those of `describe_inputs`. The ones that a job gives
   * follow the others in every list of inputs, under these names. An argument's `index` does not
   * count them, and each is aligned as strictly as any other argument. */
  tbuf_status (*describe_optional_inputs)(void* op, tbuf_tensor_sink sink, void* list,
                                          tbuf_error* error);
} tbuf_op_creator;

/* The one symbol of libtbuf_op_NAME.so: its creators, ending with NULL. They live for ever. */
TBUF_ENTRY const tbuf_op_creator* const* tbuf_op_entry(void);

#endif /* TBUF_ABI_OP_H_ */
