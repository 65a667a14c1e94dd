// Matches a kernel's buffers with the banks that its compute units are wired to.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ops/xrt_kernel/kernel.h"

namespace tbuf::xrt_kernel {

/// For each buffer, the URI of the device to allocate it on, or "" for the runner's own.
std::vector<std::string> place_buffers(const Kernel& kernel, std::string_view runner_uri);

struct Buffer {
  const char* tensor_name;
  tbuf_location location;
};

struct Units {
  std::string names;  ///< As XRT selects them: "name:{unit,unit}".
  /// For each buffer, whether it has an xrt::bo whose bank each unit lists. XRT would run on a
  /// hidden copy of any other.
  std::vector<bool> take_object;
};

/// The compute units that reach all these buffers. Throws if there is none.
Units select_units(const Kernel& kernel, std::span<const Buffer> buffers);

}  // namespace tbuf::xrt_kernel
