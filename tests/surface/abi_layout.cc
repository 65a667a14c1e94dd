// Version 1 of the plugin ABI on 64-bit Linux: each member's offset and size, and each constant.
// A struct that begins with its size may grow at its end. Nothing here may ever change.
#include <tbuf/abi/backend.h>
#include <tbuf/abi/conversion.h>
#include <tbuf/abi/op.h>

#define AT(member, offset, size) (offsetof(S, member) == (offset) && sizeof(S::member) == (size))

// NOLINTBEGIN(bugprone-sizeof-expression, misc-redundant-expression): that is the point here.

namespace tbuf_error_layout {
using S = tbuf_error;
static_assert(AT(message, 0, 1024) && sizeof(S) == 1024);
}  // namespace tbuf_error_layout

namespace tbuf_device_entry_layout {
using S = tbuf_device_entry;
static_assert(AT(struct_size, 0, 8) && AT(selector, 8, 8) && AT(description, 16, 8) &&
              AT(reason, 24, 8));
}  // namespace tbuf_device_entry_layout

namespace tbuf_uri_layout {
using S = tbuf_uri;
static_assert(AT(struct_size, 0, 8) && AT(selector, 8, 8) && AT(option_count, 16, 8) &&
              AT(keys, 24, 8) && AT(values, 32, 8));
}  // namespace tbuf_uri_layout

namespace tbuf_device_info_layout {
using S = tbuf_device_info;
static_assert(AT(struct_size, 0, 8) && AT(selector, 8, 8) && AT(description, 16, 8) &&
              AT(ordinal, 24, 4) && AT(flags, 28, 4) && AT(address_space, 32, 4) &&
              AT(queue_delay_us, 36, 4) && AT(sync_granularity, 40, 8) && AT(domain, 48, 8) &&
              AT(native, 56, 8));
}  // namespace tbuf_device_info_layout

namespace tbuf_memory_layout {
using S = tbuf_memory;
static_assert(AT(struct_size, 0, 8) && AT(device, 8, 8) && AT(size, 16, 8) && AT(kind, 24, 4) &&
              AT(flags, 28, 4) && AT(host, 32, 8) && AT(address, 40, 8) && AT(state, 48, 8) &&
              AT(native, 56, 8) && AT(native_offset, 64, 8));
}  // namespace tbuf_memory_layout

namespace tbuf_allocation_layout {
using S = tbuf_allocation;
static_assert(AT(struct_size, 0, 8) && AT(name, 8, 8) && AT(size, 16, 8) && AT(kind, 24, 4) &&
              AT(stream, 32, 8));
}  // namespace tbuf_allocation_layout

namespace tbuf_handle_layout {
using S = tbuf_handle;
static_assert(AT(struct_size, 0, 8) && AT(name, 8, 8) && AT(type, 16, 4) && AT(value, 24, 8) &&
              AT(offset, 32, 8));
}  // namespace tbuf_handle_layout

namespace tbuf_span_layout {
using S = tbuf_span;
static_assert(AT(struct_size, 0, 8) && AT(memory, 8, 8) && AT(offset, 16, 8) && AT(size, 24, 8) &&
              AT(flags, 32, 4) && AT(name, 40, 8) && AT(tensor_offset, 48, 8));
}  // namespace tbuf_span_layout

namespace tbuf_backend_layout {
using S = tbuf_backend;
static_assert(AT(struct_size, 0, 8) && AT(abi_version, 8, 4) && AT(flags, 12, 4) &&
              AT(name, 16, 8) && AT(options, 24, 8) && AT(list_devices, 32, 8) && AT(open, 40, 8) &&
              AT(close, 48, 8) && AT(allocate, 56, 8) && AT(release, 64, 8) && AT(sync, 72, 8) &&
              AT(read, 80, 8) && AT(write, 88, 8) && AT(import_memory, 96, 8) &&
              AT(export_memory, 104, 8) && AT(resolve, 112, 8) && AT(prepare_write, 120, 8) &&
              AT(copy, 128, 8) && AT(fill, 136, 8) && AT(convert, 144, 8) &&
              AT(open_stream, 152, 8) && AT(close_stream, 160, 8) &&
              AT(synchronize_stream, 168, 8) && AT(record_event, 176, 8) &&
              AT(wait_event, 184, 8) && AT(query_event, 192, 8) && AT(release_event, 200, 8) &&
              AT(map, 208, 8) && AT(begin_use, 216, 8) && AT(end_use, 224, 8) &&
              AT(finish_read, 232, 8));
}  // namespace tbuf_backend_layout

namespace tbuf_field_layout {
using S = tbuf_field;
static_assert(AT(struct_size, 0, 8) && AT(name, 8, 8) && AT(type, 16, 4) && AT(data, 24, 8) &&
              AT(count, 32, 8));
}  // namespace tbuf_field_layout

namespace tbuf_tensor_layout {
using S = tbuf_tensor;
static_assert(AT(struct_size, 0, 8) && AT(name, 8, 8) && AT(dtype, 16, 4) && AT(rank, 20, 4) &&
              AT(shape, 24, 64) && AT(layout, 88, 8) && AT(format, 96, 4) &&
              AT(quantization, 100, 4) && AT(fix_point, 104, 4) && AT(quantization_axis, 108, 4) &&
              AT(scale_count, 112, 8) && AT(scales, 120, 8) && AT(zero_points, 128, 8));
}  // namespace tbuf_tensor_layout

namespace tbuf_signature_layout {
using S = tbuf_signature;
static_assert(AT(struct_size, 0, 8) && AT(input_count, 8, 8) && AT(inputs, 16, 8) &&
              AT(output_count, 24, 8) && AT(outputs, 32, 8));
}  // namespace tbuf_signature_layout

namespace tbuf_location_layout {
using S = tbuf_location;
static_assert(AT(address, 0, 8) && AT(native, 8, 8) && AT(offset, 16, 8) && sizeof(S) == 24);
}  // namespace tbuf_location_layout

namespace tbuf_argument_layout {
using S = tbuf_argument;
static_assert(AT(struct_size, 0, 8) && AT(tensor, 8, 8) && AT(location_count, 16, 8) &&
              AT(locations, 24, 8) && AT(item_size, 32, 8) && AT(size, 40, 8));
}  // namespace tbuf_argument_layout

namespace tbuf_context_layout {
using S = tbuf_context;
static_assert(AT(struct_size, 0, 8) && AT(backend, 8, 8) && AT(device_uri, 16, 8) &&
              AT(ordinal, 24, 4) && AT(native_device, 32, 8));
}  // namespace tbuf_context_layout

namespace tbuf_call_layout {
using S = tbuf_call;
static_assert(AT(struct_size, 0, 8) && AT(input_count, 8, 8) && AT(inputs, 16, 8) &&
              AT(output_count, 24, 8) && AT(outputs, 32, 8) && AT(workspace, 40, 24) &&
              AT(workspace_size, 64, 8) && AT(stream, 72, 8) && AT(allocate_output, 80, 8) &&
              AT(runner, 88, 8));
}  // namespace tbuf_call_layout

namespace tbuf_op_creator_layout {
using S = tbuf_op_creator;
static_assert(AT(struct_size, 0, 8) && AT(abi_version, 8, 4) && AT(flags, 12, 4) &&
              AT(name, 16, 8) && AT(version, 24, 8) && AT(backend, 32, 8) && AT(create, 40, 8) &&
              AT(destroy, 48, 8) && AT(describe_outputs, 56, 8) && AT(enqueue, 64, 8) &&
              AT(get_fields, 72, 8) && AT(describe_inputs, 80, 8) && AT(attach_to_context, 88, 8) &&
              AT(workspace_size, 96, 8) && AT(on_shape_change, 104, 8) && AT(set_tactic, 112, 8) &&
              AT(place_argument, 120, 8));
}  // namespace tbuf_op_creator_layout

namespace tbuf_mapping_layout {
using S = tbuf_mapping;
static_assert(AT(offset, 0, 8) && AT(strides, 8, 80) && sizeof(S) == 88);
}  // namespace tbuf_mapping_layout

namespace tbuf_quantization_stage_layout {
using S = tbuf_quantization_stage;
static_assert(AT(kind, 0, 4) && AT(position, 4, 4) && AT(count, 8, 8) && AT(scales, 16, 8) &&
              AT(zero_points, 24, 8) && AT(index, 32, 88) && sizeof(S) == 120);
}  // namespace tbuf_quantization_stage_layout

namespace tbuf_normalization_stage_layout {
using S = tbuf_normalization_stage;
static_assert(AT(count, 0, 8) && AT(means, 8, 8) && AT(factors, 16, 8) && AT(index, 24, 88) &&
              sizeof(S) == 112);
}  // namespace tbuf_normalization_stage_layout

namespace tbuf_conversion_layout {
using S = tbuf_conversion;
static_assert(AT(struct_size, 0, 8) && AT(arithmetic, 8, 4) && AT(from_dtype, 12, 4) &&
              AT(to_dtype, 16, 4) && AT(rank, 20, 4) && AT(sizes, 24, 80) && AT(from, 104, 88) &&
              AT(to, 192, 88) && AT(dequantize, 280, 120) && AT(normalize, 400, 112) &&
              AT(quantize, 512, 120));
}  // namespace tbuf_conversion_layout

static_assert(TBUF_ABI_VERSION == 1 && TBUF_MAX_RANK == 8);
static_assert(TBUF_OK == 0 && TBUF_INVALID_ARGUMENT == 1 && TBUF_OUT_OF_RANGE == 2 &&
              TBUF_UNAVAILABLE == 3 && TBUF_UNSUPPORTED == 4 && TBUF_OUT_OF_MEMORY == 5 &&
              TBUF_IO == 6 && TBUF_DEVICE == 7 && TBUF_HAZARD == 8 && TBUF_DEVICE_LOST == 9);
static_assert(TBUF_BOOLEAN == 1 && TBUF_INT8 == 2 && TBUF_UINT8 == 3 && TBUF_INT16 == 4 &&
              TBUF_UINT16 == 5 && TBUF_INT32 == 6 && TBUF_UINT32 == 7 && TBUF_INT64 == 8 &&
              TBUF_UINT64 == 9 && TBUF_FLOAT16 == 10 && TBUF_BFLOAT16 == 11 && TBUF_FLOAT32 == 12 &&
              TBUF_FLOAT64 == 13 && TBUF_FLOAT8_E4M3FN == 14 && TBUF_FLOAT8_E5M2 == 15 &&
              TBUF_INT4 == 16 && TBUF_UINT4 == 17);
static_assert(TBUF_FORMAT_LINEAR == 0 && TBUF_FORMAT_CHW2 == 1 && TBUF_FORMAT_CHW4 == 2 &&
              TBUF_FORMAT_CHW16 == 3 && TBUF_FORMAT_CHW32 == 4 && TBUF_FORMAT_HWC8 == 5 &&
              TBUF_FORMAT_HWC16 == 6);
static_assert(TBUF_QUANTIZATION_NONE == 0 && TBUF_QUANTIZATION_FIX_POINT == 1 &&
              TBUF_QUANTIZATION_AFFINE == 2);
static_assert(TBUF_SPACE_NONE == 0 && TBUF_SPACE_HOST == 1 && TBUF_SPACE_PHYSICAL == 2 &&
              TBUF_SPACE_CUDA == 3 && TBUF_SPACE_XRT == 4 && TBUF_SPACE_PRIVATE == 5);
static_assert(TBUF_DEVICE_CHECKS_ORDER == 1 && TBUF_DEVICE_ALLOCATES_NO_ADDRESS == 2);
static_assert(TBUF_MEMORY_HOST == 0 && TBUF_MEMORY_SHARED == 1 && TBUF_MEMORY_DEVICE == 2);
static_assert(TBUF_MEMORY_UNCACHED == 1 && TBUF_MEMORY_MIRRORED == 2 && TBUF_MEMORY_RESOLVED == 4 &&
              TBUF_MEMORY_READ_ONLY == 8);
static_assert(TBUF_HANDLE_HOST_POINTER == 1 && TBUF_HANDLE_DEVICE_ADDRESS == 2 &&
              TBUF_HANDLE_DMA_BUF == 3 && TBUF_HANDLE_MEMFD == 4 && TBUF_HANDLE_NATIVE == 5);
static_assert(TBUF_SPAN_READ == 1 && TBUF_SPAN_WRITE == 2 && TBUF_SPAN_SPARSE == 4);
static_assert(TBUF_TO_DEVICE == 0 && TBUF_TO_HOST == 1);
static_assert(TBUF_BACKEND_AUTO == 1);
static_assert(TBUF_FIELD_STRING == 100 && TBUF_FIELD_BYTES == 101);
static_assert(TBUF_OP_CONTIGUOUS == 1);
static_assert(TBUF_ARITHMETIC_ZERO == 0 && TBUF_ARITHMETIC_MOVE == 1 && TBUF_ARITHMETIC_CAST == 2 &&
              TBUF_ARITHMETIC_SHIFT == 3 && TBUF_ARITHMETIC_FLOAT32 == 4 &&
              TBUF_ARITHMETIC_FLOAT64 == 5);

// NOLINTEND(bugprone-sizeof-expression, misc-redundant-expression)
