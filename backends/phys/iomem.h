#pragma once

#include <string>

#include "backends/phys/block.h"

namespace tbuf::phys {

enum class MemoryUse {
  unknown,       ///< The table hides its addresses from this process.
  kernel_ram,    ///< The kernel may allocate some of it, or runs there.
  reserved_ram,  ///< Set aside, inside the RAM that the kernel maps.
  outside_ram,   ///< Taken from the kernel altogether, or a device's.
};

/// What the text of /proc/iomem says of some physical memory.
MemoryUse memory_use(const std::string& iomem, Extent extent);

}  // namespace tbuf::phys
