// What the backend and the op share: OpenCL 1.2, its errors, and ownership of its objects.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <tbuf/abi/failure.h>

#include <memory>

namespace opencl {

inline void check(cl_int status, const char* what) {
  if (status >= CL_SUCCESS) return;
  const bool is_full = status == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
                       status == CL_INVALID_BUFFER_SIZE || status == CL_OUT_OF_HOST_MEMORY;
  tbuf::plugin::fail(is_full ? tbuf::ErrorCode::out_of_memory : tbuf::ErrorCode::device, what,
                     " failed with OpenCL's error ", status);
}

/// Calls a function that returns an object and writes its status to its last parameter.
template <class Function, class... Args>
auto create(const char* what, Function function, Args... args) {
  cl_int status = CL_SUCCESS;
  const auto object = function(args..., &status);
  check(status, what);
  return object;
}

/// Reads a property of a fixed size, with a function such as `clGetMemObjectInfo`.
template <class Value, class Function, class Object>
Value property(Function function, Object object, cl_uint name) {
  Value value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a property may be a handle, which is a pointer.
  check(function(object, name, sizeof(Value), &value, nullptr), "reading a property");
  return value;
}

/// An object whose deleter is its `clRelease` function.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

}  // namespace opencl
