#pragma once

#include <cstdint>
#include <string>

#include "backends/cuda/driver.h"

namespace tbuf::cuda {

/// One of the driver's devices. Asking about it makes no context.
class Gpu {
 public:
  static std::uint32_t count();

  /// Throws `unavailable` if there is none with this number.
  explicit Gpu(std::uint32_t ordinal);

  CUdevice handle() const { return handle_; }
  std::uint32_t ordinal() const { return ordinal_; }
  int attribute(CUdevice_attribute which) const;
  std::uint64_t total_memory() const;
  /// The largest pitch that a 2D or 3D copy takes.
  std::uint64_t max_pitch() const { return attribute(CU_DEVICE_ATTRIBUTE_MAX_PITCH); }
  std::string description() const;
  /// Why this backend cannot use it, or "".
  std::string obstacle() const;

 private:
  std::uint32_t ordinal_;
  CUdevice handle_ = 0;
};

/// A reference to a GPU's primary context, which the runtime API, TensorRT and PyTorch use too.
class Context {
 public:
  explicit Context(const Gpu& gpu);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  const Gpu& gpu() const { return gpu_; }
  CUcontext handle() const { return handle_; }

 private:
  Gpu gpu_;
  CUcontext handle_ = nullptr;
};

/// Makes a context current for a scope, and then puts back whatever the thread had.
class [[nodiscard]] Current {
 public:
  explicit Current(const Context& context);
  /// For releasing things, which goes on whatever fails.
  Current(const Context& context, std::nothrow_t) noexcept;
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current();

 private:
  CUresult enter(CUcontext context) noexcept;

  bool pushed_ = false;
};

/// Makes a stream in the current context that neither waits for the default stream nor holds it up.
CUstream create_stream();

}  // namespace tbuf::cuda
