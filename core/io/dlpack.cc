#include "tbuf/io/dlpack.h"

#include <dlpack/dlpack.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/buffer/buffer_state.h"
#include "core/buffer/plain_bytes.h"
#include "core/stream/host_access.h"
#include "core/stream/queue.h"

namespace tbuf {
namespace {

using detail::BufferState;
using detail::Internals;

DLDataTypeCode code_of(DType dtype) {
  switch (dtype) {
    case DType::boolean:
      return kDLBool;
    case DType::bfloat16:
      return kDLBfloat;
    case DType::float8_e4m3fn:
      return kDLFloat8_e4m3fn;
    case DType::float8_e5m2:
      return kDLFloat8_e5m2;
    case DType::uint4:
    case DType::uint8:
    case DType::uint16:
    case DType::uint32:
    case DType::uint64:
      return kDLUInt;
    default:
      return is_floating_point(dtype) ? kDLFloat : kDLInt;
  }
}

// ---- As a consumer ----

template <class... Parts>
[[noreturn]] void refuse_import(ErrorCode code, const Parts&... parts) {
  fail(code, "cannot import the DLPack tensor: ", parts...);
}

DType dtype_from(DLDataType type, std::uint64_t flags) {
  if (type.bits < 8 && (flags & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED) != 0) {
    refuse_import(ErrorCode::unsupported, "its ", type.bits, "-bit elements are not packed");
  }
  for (tbuf_dtype code = TBUF_BOOLEAN; plugin::dtype_name(code) != nullptr; ++code) {
    const auto dtype = static_cast<DType>(code);
    if (type.code == code_of(dtype) && type.bits == bit_width(dtype) && type.lanes == 1)
      return dtype;
  }
  refuse_import(ErrorCode::unsupported, "no dtype has code ", type.code, ", ", type.bits,
                " bits and ", type.lanes, " lanes");
}

TensorDesc desc_from(const DLTensor& tensor, std::uint64_t flags) {
  if (tensor.ndim < 0 || std::cmp_greater(tensor.ndim, max_rank)) {
    refuse_import(ErrorCode::unsupported, "its rank is ", tensor.ndim, ", and the limit is ",
                  max_rank);
  }
  if (tensor.ndim > 0 && tensor.shape == nullptr) {
    refuse_import(ErrorCode::invalid_argument, "its shape is null");
  }
  TensorDesc desc("dlpack", {tensor.shape, tensor.shape + tensor.ndim},
                  dtype_from(tensor.dtype, flags));
  if (desc.get_element_num() == 0 || tensor.strides == nullptr) return desc;
  std::vector<std::int64_t> strides(tensor.strides, tensor.strides + tensor.ndim);
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    // Producers put anything in the stride of an axis of size 1.
    if (tensor.shape[axis] == 1) strides[axis] = 0;
    if (strides[axis] < 0) {
      refuse_import(ErrorCode::unsupported, "axis ", axis, " has the negative stride ",
                    strides[axis], "; have its producer make a contiguous copy");
    }
  }
  return desc.with_strides(std::move(strides));
}

Device device_from(DLDevice where, const std::optional<Device>& given) {
  const DLDeviceType type = where.device_type;
  const bool is_host = type == kDLCPU || type == kDLCUDAHost || type == kDLROCMHost;
  const bool is_cuda = type == kDLCUDA || type == kDLCUDAManaged;
  const std::string said = concat("device ", where.device_id, " of type ", std::int32_t{type});
  if (!is_host && !is_cuda && !(type == kDLExtDev && given)) {
    refuse_import(ErrorCode::unsupported, "it is on ", said,
                  type == kDLExtDev ? "; say which device that is" : ", which has no backend");
  }
  if (!given) return Device::open(is_host ? "cpu" : concat("cuda:", where.device_id));
  const AddressSpace space = given->address_space();
  // Managed memory is every GPU's.
  const bool any_ordinal = is_host || type == kDLCUDAManaged;
  if (is_host != (space == AddressSpace::host) || is_cuda != (space == AddressSpace::cuda) ||
      (!any_ordinal && std::cmp_not_equal(where.device_id, given->ordinal()))) {
    refuse_import(ErrorCode::invalid_argument, "it is on ", said, ", not on ", given->uri());
  }
  return *given;
}

std::unique_ptr<TensorBuffer> wrap(const DLTensor& tensor, std::uint64_t flags,
                                   std::shared_ptr<void> owner, const DLPackImport& options) {
  const TensorDesc desc = desc_from(tensor, flags);
  const auto base = reinterpret_cast<std::uintptr_t>(tensor.data);
  if (desc.get_element_num() > 0 && tensor.byte_offset > UINT64_MAX - base) {
    refuse_import(ErrorCode::out_of_range, "its offset passes the end of the address space");
  }
  auto buffer = wrap_pointer(
      desc, reinterpret_cast<void*>(desc.get_element_num() > 0 ? base + tensor.byte_offset : 0),
      device_from(tensor.device, options.device),
      [owner = std::move(owner)]() mutable { owner.reset(); });
  const detail::Placement& placement = BufferState::use(buffer.get());
  if ((flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0) placement.memory().make_read_only();
  if (options.stream) {
    // Whatever waits for the library's own writes then waits for the producer's.
    std::vector<detail::Use> uses;
    placement.add_uses(uses, TBUF_SPAN_WRITE);
    Internals::of(*options.stream).submit({"the DLPack producer", std::move(uses)});
  }
  return buffer;
}

template <class Managed>
std::shared_ptr<void> take_over(Managed* managed) {
  if (managed == nullptr) refuse_import(ErrorCode::invalid_argument, "it is null");
  return {managed, [](Managed* self) {
            if (self->deleter != nullptr) self->deleter(self);
          }};
}

// ---- As a producer ----

/// DLPack has no type for such memory, so consumers can use only the host's mapping of it.
bool goes_as_mapping(const TensorBuffer& buffer) {
  return kind_of(buffer) == MemoryKind::shared && buffer.is_cached() &&
         buffer.get_address_space() != AddressSpace::cuda;
}

/// Nothing would sync what a consumer wrote to a mapping.
bool goes_read_only(const TensorBuffer& buffer) {
  return buffer.is_read_only() || goes_as_mapping(buffer);
}

void* address_of(TensorBuffer& buffer) {
  if (buffer.get_tensor()->get_element_num() == 0) return nullptr;
  return goes_as_mapping(buffer) ? reinterpret_cast<void*>(buffer.data().first)
                                 : pointer_to(buffer);
}

DLDevice device_of(const TensorBuffer& buffer) {
  if (kind_of(buffer) == MemoryKind::host || goes_as_mapping(buffer)) return {kDLCPU, 0};
  return {buffer.get_address_space() == AddressSpace::cuda ? kDLCUDA : kDLExtDev,
          static_cast<std::int32_t>(buffer.get_device().ordinal())};
}

void order_before(TensorBuffer& buffer, const std::optional<Stream>& consumer) {
  if (goes_as_mapping(buffer)) return buffer.sync_for_read();
  const detail::Placement& placement = BufferState::use(&buffer);
  const std::uint32_t intent = TBUF_SPAN_READ | (buffer.is_read_only() ? 0 : TBUF_SPAN_WRITE);
  if (!consumer) return await(placement, intent);
  detail::Submission wait{"the DLPack consumer"};
  placement.for_each_span(0, placement.geometry().data_size, intent, [&](const detail::Span& span) {
    wait.after_conflicts.emplace_back(span);
  });
  Internals::of(*consumer).submit(std::move(wait));
}

/// A consumer may drop a tensor while its work on it is still queued, on any of its streams. So the
/// pool must not reuse the memory, and the backend frees what it has exported behind all such work.
void lend(TensorBuffer& buffer) {
  detail::Memory& memory = BufferState::use(&buffer).memory();
  if (!memory.is_backends() || memory.device()->backend().export_memory == nullptr) return;
  const MemoryHandle handle = buffer.export_memory(MemoryHandle::Type::native);
  memory.note_export({sizeof(tbuf_handle), "", TBUF_HANDLE_NATIVE, handle.value, handle.offset});
}

template <class Managed>
Managed* share(TensorBuffer& buffer, const std::optional<Stream>& consumer) {
  const TensorDesc& desc = *buffer.get_tensor();
  if (!buffer.is_contiguous() || desc.get_format() != Format::linear) {
    fail(ErrorCode::unsupported, "DLPack cannot describe ", buffer.to_string(), ", whose ",
         buffer.is_contiguous() ? "format is vectorised" : "items lie apart",
         "; copy it into a plain buffer");
  }
  struct Shared {
    std::unique_ptr<TensorBuffer> view;
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> strides;
    Managed managed{};
  };
  auto shared = std::make_unique<Shared>(buffer.view(desc), desc.get_shape(), desc.get_strides());
  const DType dtype = desc.get_dtype();
  // The offset goes into the pointer, since several consumers ignore `byte_offset`.
  shared->managed.dl_tensor = {.data = address_of(buffer),
                               .device = device_of(buffer),
                               .ndim = static_cast<std::int32_t>(shared->shape.size()),
                               .dtype = {static_cast<std::uint8_t>(code_of(dtype)),
                                         static_cast<std::uint8_t>(bit_width(dtype)), 1},
                               .shape = shared->shape.data(),
                               .strides = shared->strides.data(),
                               .byte_offset = 0};
  shared->managed.manager_ctx = shared.get();
  shared->managed.deleter = [](Managed* self) { delete static_cast<Shared*>(self->manager_ctx); };
  const DLTensor& tensor = shared->managed.dl_tensor;
  if (tensor.device.device_type == kDLCUDA && tensor.data != nullptr) lend(buffer);
  order_before(buffer, consumer);
  return &shared.release()->managed;
}

}  // namespace

std::unique_ptr<TensorBuffer> from_dlpack(DLManagedTensorVersioned* tensor,
                                          const DLPackImport& options) {
  std::shared_ptr<void> owner = take_over(tensor);
  if (tensor->version.major != DLPACK_MAJOR_VERSION) {
    refuse_import(ErrorCode::unsupported, "its major version is ", tensor->version.major, ", not ",
                  DLPACK_MAJOR_VERSION);
  }
  return wrap(tensor->dl_tensor, tensor->flags, std::move(owner), options);
}

std::unique_ptr<TensorBuffer> from_dlpack(DLManagedTensor* tensor, const DLPackImport& options) {
  std::shared_ptr<void> owner = take_over(tensor);
  return wrap(tensor->dl_tensor, 0, std::move(owner), options);
}

DLManagedTensorVersioned* to_dlpack(TensorBuffer& buffer, const std::optional<Stream>& consumer) {
  auto* managed = share<DLManagedTensorVersioned>(buffer, consumer);
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed->flags = goes_read_only(buffer) ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  return managed;
}

DLManagedTensor* to_legacy_dlpack(TensorBuffer& buffer, const std::optional<Stream>& consumer) {
  if (goes_read_only(buffer)) {
    fail(ErrorCode::unsupported, "legacy DLPack cannot mark ", buffer.to_string(),
         " as read-only; use to_dlpack, or copy it");
  }
  return share<DLManagedTensor>(buffer, consumer);
}

}  // namespace tbuf
