#pragma once

#include "backends/cuda/frame_launcher.h"
#include "backends/cuda/launcher.h"

namespace tbuf::cuda {

/// The backend's kernels in one GPU's primary context. They and the context stay until the process
/// ends, as the runtime API's do, because starting them again would take a good part of a second.
class LoadedKernels {
 public:
  /// Loads them at the first call for that context. Thread-safe.
  static const LoadedKernels& in(const Context& context);

  explicit LoadedKernels(const Gpu& gpu) : context_(gpu) {}

  const Launcher& launcher() const { return launcher_; }
  const FrameLauncher& frame_launcher() const { return frame_launcher_; }

 private:
  Context context_;
  Launcher launcher_{context_};
  FrameLauncher frame_launcher_{context_};
};

}  // namespace tbuf::cuda
